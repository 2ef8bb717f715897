//! The files that people upload to GitHub.

use super::GitHub;
use crate::forge::uploads::Uploads;

impl Uploads for GitHub {}
