//! Checks that the commands, flags, links, tests and variables that the manual names are in the
//! code.

use std::{collections::BTreeSet, process::Command};

use cordon_testkit::{
    manual::{blocks, page, pages, root},
    run,
};
use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::CORDON;

const COMMON_FLAGS: [&str; 7] = [
    "--config",
    "--socket",
    "--json",
    "--ascii",
    "--light",
    "--help",
    "--version",
];

/// The subcommands and the flags that a command's help lists.
struct Help {
    commands: Vec<String>,
    flags: BTreeSet<String>,
}

impl Help {
    fn of(words: &[&str]) -> Self {
        let help = run(Command::new(CORDON)
            .args(words)
            .arg("-h")
            .env("COLUMNS", "1000"));
        let listed = help
            .split_once("Commands:\n")
            .map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
        let names = listed
            .lines()
            .filter(|line| !line.starts_with("   "))
            .map(|line| line.split_whitespace().next().unwrap().into());
        let flags = help
            .lines()
            .filter(|line| line.trim_start().starts_with('-'));
        let flags =
            flags.filter_map(|line| line.split_whitespace().find(|word| word.starts_with("--")));
        Self {
            commands: names.filter(|name| name != "help").collect(),
            flags: flags.map(Into::into).collect(),
        }
    }
}

fn code_in(page: &str) -> Vec<String> {
    let spans = Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Code(code) => Some(code.to_string()),
        _ => None,
    });
    spans.collect()
}

fn sources(directories: &str) -> String {
    run(Command::new("sh")
        .args([
            "-c",
            &format!("find {directories} -name '*.rs' -exec cat {{}} +"),
        ])
        .current_dir(root()))
}

#[test]
fn every_command_and_flag_is_in_the_table_of_commands() {
    let manual = page("docs/operating.md");
    for name in Help::of(&[]).commands.iter().filter(|name| *name != "init") {
        let inner = Help::of(&[name]).commands;
        let commands = if inner.is_empty() {
            vec![name.clone()]
        } else {
            inner.iter().map(|each| format!("{name} {each}")).collect()
        };
        for command in commands {
            let names_it = |row: &&str| {
                [" ", "`"]
                    .iter()
                    .any(|end| row.contains(&format!("`{command}{end}")))
            };
            let rows: String = manual
                .lines()
                .filter(|row| row.starts_with("| `"))
                .filter(|row| names_it(&row.split(" | ").next().unwrap()))
                .collect();
            assert!(!rows.is_empty(), "{command} is missing");

            for flag in Help::of(&command.split(' ').collect::<Vec<_>>()).flags {
                assert!(
                    COMMON_FLAGS.contains(&&*flag) || rows.contains(&flag),
                    "{command} {flag} is missing"
                );
            }
        }
    }
}

#[test]
fn every_command_that_a_page_or_an_example_gives_exists_with_its_flags() {
    let top = Help::of(&[]);
    let mut count = 0;
    let examples = top.commands.iter().map(|name| {
        (
            "--help".to_owned(),
            format!(
                "\n```\n{}\n```",
                run(Command::new(CORDON).args([name, "-h"]))
                    .split("Example")
                    .nth(1)
                    .unwrap_or_default()
            ),
        )
    });

    for (path, page) in pages().into_iter().chain(examples) {
        let lines = blocks(&page)
            .into_iter()
            .flat_map(|(_, block)| block.lines().map(String::from));
        for line in lines.chain(code_in(&page)) {
            for piece in line.split(['|', '&', ';']).map(|piece| {
                piece
                    .trim()
                    .trim_start_matches("sudo ")
                    .trim_start_matches("until ")
            }) {
                let Some(rest) = piece.strip_prefix("cordon ") else {
                    continue;
                };
                let words: Vec<_> = rest
                    .split("  ")
                    .next()
                    .unwrap()
                    .split([' ', '[', ']'])
                    .collect();
                let depth = match words[0] {
                    flag if flag.starts_with('-') => 0,
                    name => {
                        assert!(
                            top.commands.iter().any(|known| known == name),
                            "{path}: {piece}"
                        );
                        let inner = Help::of(&[name]).commands;
                        assert!(
                            inner.is_empty()
                                || words
                                    .get(1)
                                    .is_none_or(|word| inner.contains(&word.to_string())),
                            "{path}: {piece}"
                        );
                        words.len().min(1 + usize::from(!inner.is_empty()))
                    }
                };
                let known = Help::of(&words[..depth]).flags;

                assert!(
                    words
                        .iter()
                        .take_while(|word| **word != "--")
                        .filter(|word| word.starts_with("--"))
                        .all(|flag| known.contains(*flag)),
                    "{path}: {piece}"
                );
                count += 1;
            }
        }
    }
    assert!(count > 50, "only {count} commands were found");
}

#[test]
fn each_command_that_takes_arguments_has_an_example() {
    for name in Help::of(&[]).commands {
        let help = run(Command::new(CORDON).args([&name, "-h"]));
        assert!(
            !help.contains("Arguments:") || help.contains(&format!("\n  cordon {name} ")),
            "{name}"
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, text) in pages() {
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() {
                root().join(&path)
            } else {
                root().join(&path).with_file_name(file)
            };
            assert!(
                file.starts_with("https://") || target.exists(),
                "{path}: {dest_url}"
            );

            if !anchor.is_empty() && target.is_file() {
                let slug = |heading: &str| {
                    heading
                        .trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
                };
                let target = std::fs::read_to_string(target).unwrap();
                assert!(
                    target
                        .lines()
                        .any(|line| line.starts_with('#') && slug(line) == anchor),
                    "{path}: {dest_url}"
                );
            }
        }
    }
}

#[test]
fn each_test_that_backs_a_security_claim_exists() {
    let code = sources("tests daemon/src console/src");
    let security = page("docs/security.md");
    let claims = security
        .split("\n## ")
        .find(|section| section.starts_with("Claims"))
        .unwrap();
    let names: Vec<_> = claims
        .lines()
        .filter_map(|row| row.rsplit(" | ").next())
        .flat_map(code_in)
        .filter(|name| name.matches('_').count() > 2 && !name.contains(['*', '/']))
        .collect();
    assert!(names.len() > 50);

    names
        .iter()
        .for_each(|name| assert!(code.contains(&format!("fn {name}(")), "{name}"));
}

#[test]
fn each_variable_that_a_worker_gets_is_in_its_page() {
    let code = sources("daemon/src/sandbox helper/src");
    let manual = page("docs/worker.md");
    let names = code.split("\"CORDON_").skip(1).map(|rest| {
        rest.split(|c: char| !c.is_ascii_uppercase() && c != '_')
            .next()
            .unwrap()
    });
    let names: BTreeSet<_> = names.collect();
    let undocumented: Vec<_> = names
        .iter()
        .filter(|name| !manual.contains(&format!("`CORDON_{name}")))
        .collect();

    assert!(names.contains("RESULT"));
    assert_eq!(
        undocumented,
        [
            &"HELPER_DISK",
            &"HELPER_GUEST",
            &"HELPER_SCRATCH",
            &"HELPER_SHELL"
        ],
        "only the helper's own may be left out"
    );
}

#[test]
fn each_shell_block_of_the_guides_is_one_that_a_test_runs() {
    let code = sources("tests");
    let guide = page("docs/getting-started.md");
    for (path, page) in pages() {
        for (info, block) in blocks(&page)
            .into_iter()
            .filter(|(info, _)| info.starts_with("sh"))
        {
            match info.strip_prefix("sh test=") {
                Some(name) => assert!(
                    code.contains(&format!("guide(\"{name}\")")),
                    "no test runs {name}"
                ),
                None if path == "README.md" => assert!(
                    block
                        .lines()
                        .all(|line| line.starts_with("make ") || guide.contains(line)),
                    "{block}"
                ),
                None => assert!(
                    !["docs/getting-started.md", "docs/worker.md"].contains(&&*path),
                    "{path}: {block}"
                ),
            }
        }
    }
}
