//! The files that people upload to Gitea.

use super::Gitea;
use crate::forge::uploads::Uploads;

impl Uploads for Gitea {}
