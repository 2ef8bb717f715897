//! The files that people upload to an issue.
//!
//! As on GitHub, an upload's address redirects to a signed one. A private file's address answers
//! 404, unless the request has a token. The renderer of Markdown gives the signed address to any
//! token that may read the file's repository.

use serde_json::Value;

use super::{
    GitHub, State,
    server::{Answer, Call},
};

const ASSETS: &str = "/user-attachments/assets/";
const STORAGE: &str = "/storage/user/1/files/";
const SIGNATURE: &str = "signed";

/// The uploaded files, and how they are served.
#[derive(Default)]
pub struct Uploads {
    /// Whether the renderer leaves addresses as they are.
    pub signs_nothing: bool,
    /// The path of each request for a file that came with a credential.
    pub signed_in: Vec<String>,
    files: Vec<Upload>,
}

struct Upload {
    id: String,
    /// The id of the repository that the file belongs to.
    repo: u64,
    content: Vec<u8>,
}

impl GitHub {
    /// Uploads a file to `repo`, and returns the address that GitHub would put into the text.
    pub fn upload(&self, repo: &str, content: &[u8]) -> String {
        let mut state = self.state();
        let id = format!("00000000-0000-4000-8000-{:012x}", state.next_id());
        let address = format!("{}{ASSETS}{id}", state.origin);

        let repo = state.repo(repo).id;
        state.uploads.files.push(Upload {
            id,
            repo,
            content: content.into(),
        });
        address
    }
}

/// Answers a request, if it is about an uploaded file.
pub(super) fn answer(state: &mut State, call: &Call) -> Option<Answer> {
    let path = call.uri.path();
    if path == format!("{}/markdown", state.prefix) {
        return Some(render(state, call));
    }

    let id = path.strip_prefix(ASSETS).or(path.strip_prefix(STORAGE))?;
    if !call.header("authorization").is_empty() {
        state.uploads.signed_in.push(path.into());
    }

    let found = state.uploads.files.iter().find(|file| file.id == id);
    Some(match found {
        Some(file) if call.parameter("jwt").as_deref() == Some(SIGNATURE) => Answer {
            body: file.content.clone(),
            ..Answer::empty(200)
        },
        Some(file) if path.starts_with(ASSETS) && may_read(state, call, file) => {
            Answer::empty(302).with("location", signed_address(state, file))
        }
        _ => Answer::empty(404),
    })
}

/// Renders the first upload in a text as an image.
fn render(state: &State, call: &Call) -> Answer {
    let fields: Value = serde_json::from_slice(&call.body).unwrap();
    let text = fields["text"].as_str().unwrap();
    let mut files = state.uploads.files.iter();

    let address = match files.find(|file| text.contains(&file.id)) {
        Some(file) if may_read(state, call, file) && !state.uploads.signs_nothing => {
            signed_address(state, file).replace('&', "&amp;")
        }
        Some(file) => format!("{}{ASSETS}{}", state.origin, file.id),
        None => String::new(),
    };
    Answer {
        body: format!(r#"<p><a href="{address}"><img src="{address}" alt=""></a></p>"#).into(),
        ..Answer::empty(200)
    }
}

/// The personal token reads every repository. A token of the App's reads one.
fn may_read(state: &State, call: &Call, file: &Upload) -> bool {
    let token = call.header("authorization").strip_prefix("Bearer ");
    let mut minted = state.app.iter().flat_map(|app| &app.tokens);
    let mut repos = state.repos.iter();

    repos.any(|repo| repo.id == file.repo && !repo.private)
        || token == Some(&state.token)
        || minted.any(|minted| token == Some(&minted.token) && minted.repo == file.repo)
}

fn signed_address(state: &State, file: &Upload) -> String {
    format!("{}{STORAGE}{}?v=1&jwt={SIGNATURE}", state.origin, file.id)
}
