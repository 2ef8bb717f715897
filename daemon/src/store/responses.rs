//! The responses that commands have been given, so that each is given once and they stay few.

use jiff::Timestamp;
use rusqlite::params;

use super::{
    audit_event::AuditEvent,
    audit_log::{self, Actor},
    database::Store,
    error::Result,
    job_rows::SubjectKey,
    sql::{time_column, to_json},
};
use crate::domain::{job::notice::Notice, plan::Action, policy::command::Response};

impl Store {
    /// Returns the time before which a `/cordon` on a line of the code is no command.
    pub async fn hears_lines_since(&self) -> Result<Timestamp> {
        let sql = "SELECT hears_lines_since FROM installation";
        self.read(move |transaction| Ok(transaction.query_row(sql, [], |row| time_column(row, 0))?))
            .await
    }

    /// Returns true if a command has had a response of this kind. A limited reply counts as given.
    pub async fn has_responded(
        &self,
        subject: SubjectKey,
        command: String,
        response: &Response,
    ) -> Result<bool> {
        let sql = "SELECT 1 FROM responses
                   WHERE repo = ? AND number = ? AND key = ? AND (kind = 'taken') = ?";
        let is_taken = matches!(response, Response::Taken);
        let values = (subject.identity, subject.number, command, is_taken);
        self.read(move |transaction| Ok(transaction.prepare_cached(sql)?.exists(values)?))
            .await
    }

    /// Counts the replies since a time: those on this issue or pull request, and the repository's.
    pub async fn replies_since(&self, subject: SubjectKey, since: Timestamp) -> Result<(u32, u32)> {
        let sql = "SELECT count(*) FILTER (WHERE number = ?), count(*) FROM responses
                   WHERE repo = ? AND is_a_comment AND at > ?";
        let values = (subject.number, subject.identity, since.as_millisecond());
        self.read(move |transaction| Ok(transaction.query_row(sql, values, |row| row.try_into())?))
            .await
    }

    /// Records a response to a command, and adds the notice that makes its write, if it has one.
    pub async fn respond(
        &self,
        subject: SubjectKey,
        is_a_pull: bool,
        command: String,
        response: &Response,
        action: Option<Action>,
    ) -> Result<()> {
        let SubjectKey {
            repo,
            identity,
            number,
        } = subject;
        let response = response.to_string();

        self.write(move |transaction| {
            let now = Timestamp::now().as_millisecond();
            let is_a_comment =
                matches!(action, Some(Action::Comment { .. } | Action::Reply { .. }));
            let sql = "INSERT INTO responses VALUES (?, ?, ?, ?, ?, ?)";
            let values = params![identity, number, command, response, now, is_a_comment];
            transaction.execute(sql, values)?;

            if let Some(action) = action {
                let sql = "INSERT INTO notices (repo, identity, number, on_a_pull, notice, action)
                           VALUES (?, ?, ?, ?, ?, ?)";
                let notice = Notice::Response.to_string();
                let action = to_json(&action)?;
                transaction.execute(
                    sql,
                    params![repo, identity, number, is_a_pull, notice, action],
                )?;
            }

            let event = AuditEvent::ResponseChosen {
                repo,
                number,
                command,
                response,
            };
            audit_log::append(transaction, Actor::Daemon, None, event)
        })
        .await
    }
}
