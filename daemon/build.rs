//! Builds the sandbox helper as a static program, for the daemon to embed.

use std::{env, error::Error, path::PathBuf, process::Command};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=helper");
    let (system, processor) = (
        env::var("CARGO_CFG_TARGET_OS")?,
        env::var("CARGO_CFG_TARGET_ARCH")?,
    );
    if system != "linux" || !["x86_64", "aarch64"].contains(&&*processor) {
        println!(
            "cargo::error=Cordon runs on Linux, on x86-64 or 64-bit Arm, and this build is for {system} on {processor}. \
             Install it on such a host, and open its console with: ssh -t HOST cordon"
        );
        return Ok(());
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args([
            "helper/main.rs",
            "--edition=2024",
            "--crate-name=cordon_helper",
        ])
        .args([
            "-Copt-level=s",
            "-Cpanic=abort",
            "-Cstrip=symbols",
            "-Ctarget-feature=+crt-static",
        ])
        .args(["--target", &env::var("TARGET")?, "-o"])
        .arg(PathBuf::from(env::var("OUT_DIR")?).join("cordon-helper"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    if !rustc.status()?.success() {
        println!(
            "cargo::error=cannot build the static sandbox helper. It needs the static C library: \
             install libc6-dev (Debian, Ubuntu) or glibc-static (Fedora)"
        );
    }
    Ok(())
}
