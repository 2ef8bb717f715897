//! The messages and services that are generated from `cordon/v1/cordon.proto`.

#![allow(missing_docs, clippy::large_enum_variant, reason = "generated code")]

tonic::include_proto!("cordon.v1");
