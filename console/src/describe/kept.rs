//! What is in a kept workspace.

use bytesize::ByteSize;
use cordon_proto::v1::Node;

use crate::text::{decoded, visible};

/// As `ls -F` would show it, after its size.
pub fn entry(node: &Node) -> String {
    let (size, mark) = match node.kind.as_str() {
        "directory" => (String::new(), "/".into()),
        "link" => (String::new(), format!(" -> {}", decoded(&node.target))),
        "other" => (String::new(), "|".into()),
        kind => (
            ByteSize(node.size).to_string(),
            if kind == "executable" { "*" } else { "" }.into(),
        ),
    };
    visible(&format!("{size:>10}  {}{mark}", decoded(&node.name)))
}
