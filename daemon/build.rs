//! Builds the sandbox helper as a static program, for the daemon to embed.

use std::{env, error::Error, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../helper/src");

    let system = env::var("CARGO_CFG_TARGET_OS")?;
    let processor = env::var("CARGO_CFG_TARGET_ARCH")?;
    if system != "linux" || !["x86_64", "aarch64"].contains(&&*processor) {
        println!(
            "cargo::error=Cordon runs on Linux, on x86-64 or 64-bit Arm, and this build is for \
             {system} on {processor}. Install it on such a host, and open its console with: \
             ssh -t HOST cordon"
        );
        return Ok(());
    }

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let library = out.join("libcordon_helper.rlib");

    let mut protocol = rustc("../helper/src/lib.rs")?;
    protocol.args(["--crate-type=rlib", "-o"]).arg(&library);

    let mut program = rustc("../helper/src/main.rs")?;
    program.arg(format!("--extern=cordon_helper={}", library.display()));
    program.arg("-o").arg(out.join("cordon-helper"));

    if !protocol.status()?.success() || !program.status()?.success() {
        println!(
            "cargo::error=cannot build the static sandbox helper. It needs the static C library: \
             install libc6-dev (Debian, Ubuntu) or glibc-static (Fedora)"
        );
    }
    Ok(())
}

/// Returns a command that compiles `source` small and static, for the target of this build.
fn rustc(source: &str) -> Result<Command, env::VarError> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args([source, "--edition=2024", "--crate-name=cordon_helper"])
        .args(["-Copt-level=s", "-Cpanic=abort", "-Cstrip=symbols"])
        .arg("-Ctarget-feature=+crt-static")
        .args(["--target", &env::var("TARGET")?]);
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    Ok(rustc)
}
