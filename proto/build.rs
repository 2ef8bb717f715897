//! Generates the API with protox, so that building needs no `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=cordon");
    let descriptors = protox::compile(["cordon/v1/cordon.proto"], ["."])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        // It holds a whole job, and would make every piece of output as large.
        .boxed(".cordon.v1.ShellOutput.output.end")
        .compile_fds(descriptors)?;
    Ok(())
}
