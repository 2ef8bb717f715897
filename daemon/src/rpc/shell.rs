//! Carries an operator's shell over a stream in each direction.

use std::sync::Arc;

use cordon_proto::v1::{self, shell_input::Input, shell_output::Output};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::{
    jobs,
    streams::{Stream, produce},
};
use crate::{
    runner::{Operator, Runner, ShellOutput, ShellRequest},
    sandbox::ShellInput,
    store::Actor,
};

/// Opens the shell that the first message of `input` asks for.
pub async fn shell(
    runner: Arc<Runner>,
    actor: Actor,
    mut input: Streaming<v1::ShellInput>,
) -> Result<Stream<v1::ShellOutput>, Status> {
    let Some(Input::Open(open)) = input.message().await?.and_then(|first| first.input) else {
        return Err(Status::invalid_argument("the first message must be `open`"));
    };
    let request = ShellRequest {
        job: open.job,
        command: open.command,
        amends: open.amend,
    };

    let size = stream::iter([size_of(open.terminal.unwrap_or_default())]);
    let rest = input.filter_map(async |message| match message.ok()?.input? {
        Input::Data(bytes) => Some(ShellInput::Bytes(bytes)),
        Input::Resize(size) => Some(size_of(size)),
        Input::End(_) => Some(ShellInput::End),
        Input::Open(_) => None,
    });
    let (output, mut printed) = mpsc::channel(4);
    let operator = Operator {
        input: size.chain(rest).boxed(),
        output,
    };

    // The shell has a task of its own, which sees `printed` close if the client goes.
    let of_the_shell = runner.clone();
    let running =
        tokio::spawn(async move { of_the_shell.decisions.shell(actor, request, operator).await });

    Ok(produce(|sink| async move {
        let message = |output| v1::ShellOutput {
            output: Some(output),
        };
        while let Some(next) = printed.recv().await {
            let output = match next {
                ShellOutput::Started => Output::Started(true),
                ShellOutput::Bytes(bytes) => Output::Data(bytes),
                ShellOutput::Note(mut text) => {
                    runner.shared.config.scanner().mask(&mut text);
                    Output::Note(text)
                }
            };
            sink.send(message(output)).await?;
        }

        let outcome = running.await.map_err(super::errors::internal)??;
        let mut end = v1::ShellEnd {
            status: outcome.status,
            amended: None,
            not_amended: outcome.not_amended,
            patch: outcome.patch,
        };
        if let Some(job) = outcome.amended {
            end.amended = Some(jobs::view(&runner, job).await?);
        }
        sink.send(message(Output::End(end.into()))).await
    }))
}

fn size_of(size: v1::TerminalSize) -> ShellInput {
    ShellInput::Size {
        rows: size.rows.try_into().unwrap_or(u16::MAX),
        columns: size.columns.try_into().unwrap_or(u16::MAX),
    }
}
