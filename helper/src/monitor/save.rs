//! Boots a guest, and saves it at the point where it waits to be told the time.
//!
//! Such a guest has run only its kernel and Cordon's init.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use cordon_helper::{
    microvm::{REPORTS, SAVED_REPORT},
    wire::ReadWire,
};

use super::qemu::Qemu;

const CONTROL_SOCKET: &str = "/tmp/control.sock";
const STATE_SOCKET: &str = "/tmp/state.sock";
/// An emulated guest's command line asks for the speed of the host's counter with this.
const COUNTER_SPEED: &str = "tsc_early_khz=host";
/// A boot takes seconds, even under emulation.
const BOOT_TIME: Duration = Duration::from_secs(300);

/// Writes the saved guest as a report, and returns the status to exit with.
pub fn save(command: &[String]) -> io::Result<i32> {
    let speed = format!("tsc_early_khz={}", counter_khz());
    let with_speed = |word: &String| word.replace(COUNTER_SPEED, &speed);
    let mut command: Vec<_> = command.iter().map(with_speed).collect();
    command.extend(["-qmp".into(), format!("unix:{CONTROL_SOCKET}")]);

    let control = UnixListener::bind(CONTROL_SOCKET)?;
    let mut qemu = Qemu::start(&command)?;
    let saved = boot_and_save(&mut qemu, &control);
    qemu.kill();
    saved.map(|()| 0)
}

fn boot_and_save(qemu: &mut Qemu, control: &UnixListener) -> io::Result<()> {
    let control = qemu.accept(control)?;
    let mut port = qemu.accept_the_port()?;
    port.set_read_timeout(Some(BOOT_TIME))?;
    port.array::<1>()?;
    thread::Builder::new().spawn(move || io::copy(&mut port, &mut io::sink()))?;

    let state = UnixListener::bind(STATE_SOCKET)?;
    let mut replies = BufReader::new(&control);
    let mut ask = |name: &str, arguments: &str| ask(&mut replies, name, arguments);
    ask("qmp_capabilities", "")?;
    ask("migrate-set-parameters", r#""max-bandwidth": 100000000000"#)?;
    ask("migrate", &format!(r#""uri": "unix:{STATE_SOCKET}""#))?;

    let mut file = File::create(Path::new(REPORTS).join(SAVED_REPORT))?;
    io::copy(&mut qemu.accept(&state)?, &mut file)?;
    if !ask("query-migrate", "")?.contains(r#""status": "completed""#) {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

/// Sends a command in QEMU's control protocol, and returns the line with its result.
fn ask(control: &mut BufReader<&UnixStream>, name: &str, arguments: &str) -> io::Result<String> {
    let command = format!(r#"{{"execute": "{name}", "arguments": {{{arguments}}}}}"#);
    writeln!(control.get_mut(), "{command}")?;

    for line in control.lines() {
        let line = line?;
        if line.starts_with(r#"{"return""#) {
            return Ok(line);
        }
        if line.starts_with(r#"{"error""#) {
            break;
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

/// Measures the time stamp counter. An emulated guest reads the host's, and cannot measure it.
fn counter_khz() -> u64 {
    // The thread can be interrupted between its two readings, so the closest of several counts.
    let read_both = || {
        let readings = (0..20).map(|_| (counter(), Instant::now(), counter()));
        let closest = readings.min_by_key(|(before, _, after)| after.wrapping_sub(*before));
        closest.map_or((0, Instant::now()), |(ticks, time, _)| (ticks, time))
    };
    let (first_ticks, first_time) = read_both();
    thread::sleep(Duration::from_millis(50));
    let (ticks, time) = read_both();

    let nanoseconds = (time - first_time).as_nanos();
    (u128::from(ticks.wrapping_sub(first_ticks)) * 1_000_000 / nanoseconds) as u64
}

#[cfg(target_arch = "x86_64")]
#[allow(
    unsafe_code,
    reason = "the standard library has no safe way to read it"
)]
fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// QEMU has a `microvm` machine only for x86-64, so the daemon starts no monitor elsewhere.
#[cfg(not(target_arch = "x86_64"))]
fn counter() -> u64 {
    0
}
