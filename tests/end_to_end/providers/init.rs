//! The providers that `cordon init` offers by name.

use cordon_testkit::{
    IMAGE, Terminal, assert_says,
    model::{KEY, ModelServer},
    run,
};

use super::{logins::with_a_role, set};
use crate::{
    gateway::chat_reply,
    init::{WORKER, config, home, init, refusal, with_a_worker},
};

#[test]
fn each_provider_gets_the_keys_that_it_needs_and_a_call() {
    for (provider, variable, wanted) in [
        (
            "bedrock",
            "AWS_BEARER_TOKEN_BEDROCK",
            "region = \"us-east-1\"",
        ),
        ("azure", "AZURE_OPENAI_API_KEY", "provider = \"azure\""),
        ("vertex", "TOKEN", "project = \"acme\""),
        ("gemini", "TOKEN", "base_url = "),
        ("openrouter", "TOKEN", "auth = \"bearer\""),
        ("ollama", "OLLAMA_API_KEY", "\nurl = "),
        ("vLLM", "VLLM_API_KEY", "auth = \"bearer\""),
        ("litellm", "LITELLM_API_KEY", "api = \"anthropic\""),
    ] {
        let mut world = home("");
        let server = ModelServer::start();
        server.answer_with(|_| Some(chat_reply(1, 0, 1)));
        set(&mut world, variable, KEY);
        set(&mut world, "GOOGLE_CLOUD_PROJECT", "acme");

        let mut flags = vec!["--repo", ".", "--provider", provider, "--model", "claude"];
        flags.extend(["--model-url", &server.url]);
        if variable == "TOKEN" {
            flags.extend(["--model-key-env", variable]);
        }
        run(&mut with_a_worker(&world, &flags));
        assert_says!(
            config(&world)["model"].as_table().unwrap().to_string(),
            wanted
        );
        assert_says!(server.requests()[0].head, KEY);
    }
}

#[test]
fn what_a_provider_cannot_do_without_is_asked_for() {
    let world = home("");
    for (flags, cause) in [
        (&["--provider", "gemini"][..], "Set GEMINI_API_KEY"),
        (&["--provider", "vertex"], "--model-project"),
        (&["--provider", "azure"], "--model-url"),
        (&["--model-region", "eu"], "is for Bedrock and Vertex"),
    ] {
        let flags = [&["--repo", ".", "--model", "m"], flags].concat();
        assert_says!(refusal(&mut with_a_worker(&world, &flags)), cause);
    }
}

#[test]
fn a_person_chooses_the_provider_from_a_list() {
    let mut world = home("");
    let server = ModelServer::start();
    with_a_role(&mut world, &server);
    let flags = ["--repo", ".", "--command", WORKER, "--image", &IMAGE];
    let terminal = Terminal::running(&init(&world, &flags), &world);

    terminal.answer("call a model?", "yes");
    assert_says!(terminal.shows("11. Another server"), "3. Amazon Bedrock");
    terminal.answer("Choose [1]", "3");
    terminal.shows("Which API");
    terminal.answer("Choose [1]", "");
    terminal.answer("The cloud's region", "eu-west-1");
    terminal.shows("this host's own identity");
}
