//! The system calls that only a guest's init needs.

#![allow(unsafe_code, reason = "the standard library has none of these calls")]

use std::{
    ffi::{CString, c_char, c_int, c_long, c_uint, c_ulong},
    fs::File,
    io,
    net::UdpSocket,
    os::{fd::AsRawFd, unix::ffi::OsStrExt},
    path::Path,
    time::Duration,
};

use cordon_helper::microvm::SEED_BYTES;

/// The flags of `mount`.
pub mod flag {
    use std::ffi::c_ulong;

    /// Nothing can be written.
    pub const READ_ONLY: c_ulong = 1;
    /// Set-user-id bits and device files have no effect.
    pub const PLAIN: c_ulong = 2 | 4;
    /// Changes the flags of a mount.
    pub const REMOUNT: c_ulong = 32;
    /// Reading a file does not write to the disk.
    pub const NO_ACCESS_TIMES: c_ulong = 1 << 10;
    /// Shows a path at a second place.
    pub const BIND: c_ulong = 1 << 12;
    /// Moves a mount.
    pub const MOVE: c_ulong = 1 << 13;
    /// Applies to the mounts below as well.
    pub const RECURSIVE: c_ulong = 1 << 14;
}

/// The flags of `unshare`.
pub mod namespace {
    use std::ffi::c_int;

    /// The mounts, the root of the cgroups, and shared memory.
    pub const OF_A_SANDBOX: c_int = 0x2_0000 | 0x200_0000 | 0x800_0000;
    /// The process ids of the calling thread's later children.
    pub const PROCESSES: c_int = 0x2000_0000;
}

const FINIT_MODULE: c_long = if cfg!(target_arch = "x86_64") {
    313
} else {
    273
};
const MODULE_IS_COMPRESSED: c_int = 4;
const DETACH: c_int = 2;
const CHARACTER_DEVICE: c_uint = 0o020_000;
const RLIMIT_NOFILE: c_int = 7;
const SIOCSIFFLAGS: c_ulong = 0x8914;
const INTERFACE_UP: u8 = 1;
const RNDADDENTROPY: c_ulong = 0x4008_5203;
const RNDRESEEDCRNG: c_ulong = 0x5207;
const PR_CAPBSET_DROP: c_int = 24;
const PR_SET_NO_NEW_PRIVS: c_int = 38;

// SAFETY: these are the C library's signatures. The safe ones take only numbers, or references to
// as many bytes as they read.
unsafe extern "C" {
    #[link_name = "mount"]
    fn mount_raw(
        source: *const c_char,
        target: *const c_char,
        kind: *const c_char,
        flags: c_ulong,
        options: *const c_char,
    ) -> c_int;
    fn umount2(target: *const c_char, flags: c_int) -> c_int;
    fn mknod(path: *const c_char, mode: c_uint, device: u64) -> c_int;
    fn ioctl(descriptor: c_int, request: c_ulong, ...) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    #[link_name = "unshare"]
    safe fn unshare_raw(flags: c_int) -> c_int;
    safe fn syncfs(descriptor: c_int) -> c_int;
    safe fn clock_settime(clock: c_int, time: &[i64; 2]) -> c_int;
    safe fn setrlimit(resource: c_int, limits: &[u64; 2]) -> c_int;
    safe fn umask(mask: c_uint) -> c_uint;
}

/// Mounts a file system, or changes a mount.
pub fn mount(
    source: &str,
    target: &str,
    kind: &str,
    flags: c_ulong,
    options: &str,
) -> io::Result<()> {
    let [source_c, target_c, kind, options] = [source, target, kind, options].map(CString::new);
    let [source_c, target_c, kind, options] = [source_c?, target_c?, kind?, options?];
    // SAFETY: each pointer is to a string that ends with a NUL, and outlives the call.
    let result = unsafe {
        mount_raw(
            source_c.as_ptr(),
            target_c.as_ptr(),
            kind.as_ptr(),
            flags,
            options.as_ptr(),
        )
    };
    succeeded(result)
        .map_err(|error| io::Error::other(format!("cannot mount {source} on {target}: {error}")))
}

/// Unmounts `target`, and all that is mounted below it.
pub fn detach(target: &str) -> io::Result<()> {
    let target = CString::new(target)?;
    // SAFETY: the string ends with a NUL, and outlives the call.
    succeeded(unsafe { umount2(target.as_ptr(), DETACH) })
}

/// Makes the file of a character device that everybody may use.
pub fn make_device(path: &str, major: u8, minor: u8) -> io::Result<()> {
    let path = CString::new(path)?;
    let device = u64::from(major) << 8 | u64::from(minor);
    let mask = umask(0);
    // SAFETY: the string ends with a NUL, and outlives the call.
    let made = succeeded(unsafe { mknod(path.as_ptr(), CHARACTER_DEVICE | 0o666, device) });
    umask(mask);
    made
}

/// Writes all changes of the file system at `path` to its disk.
pub fn sync(path: &str) -> io::Result<()> {
    let directory = File::open(path)?;
    succeeded(syncfs(directory.as_raw_fd()))
}

/// Gives the calling thread new namespaces.
pub fn unshare(namespaces: c_int) -> io::Result<()> {
    succeeded(unshare_raw(namespaces))
}

/// Loads a kernel module. The kernel unpacks one whose name does not end with `.ko`.
pub fn load_module(path: &Path) -> io::Result<()> {
    let is_plain = path.as_os_str().as_bytes().ends_with(b".ko");
    let flags = if is_plain { 0 } else { MODULE_IS_COMPRESSED };
    let file = File::open(path)?;
    // SAFETY: the call takes a descriptor, a string that ends with a NUL, and flags.
    succeeded(unsafe { syscall(FINIT_MODULE, file.as_raw_fd(), c"".as_ptr(), flags) } as c_int)
}

/// Sets the time of day.
pub fn set_clock(since_1970: Duration) -> io::Result<()> {
    let time = [
        since_1970.as_secs() as i64,
        since_1970.subsec_nanos().into(),
    ];
    succeeded(clock_settime(0, &time))
}

/// Makes the kernel's random numbers depend on `seed` from now on.
pub fn reseed(seed: [u8; SEED_BYTES]) -> io::Result<()> {
    /// The kernel's `rand_pool_info`: the bits of entropy, the number of bytes, and the bytes.
    #[repr(C)]
    struct Entropy(c_int, c_int, [u8; SEED_BYTES]);

    let entropy = Entropy(8 * SEED_BYTES as c_int, SEED_BYTES as c_int, seed);
    let random = File::open("/dev/urandom")?;
    // SAFETY: the first request reads as many bytes as `entropy` says it has, and the second none.
    unsafe {
        succeeded(ioctl(random.as_raw_fd(), RNDADDENTROPY, &entropy))?;
        succeeded(ioctl(random.as_raw_fd(), RNDRESEEDCRNG, 0))
    }
}

/// Brings the loopback interface up.
pub fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    let mut request = [0u8; 40];
    request[..2].copy_from_slice(b"lo");
    request[16] = INTERFACE_UP;
    // SAFETY: the request reads an `ifreq`, which has 40 bytes: a name, and then the flags.
    succeeded(unsafe { ioctl(socket.as_raw_fd(), SIOCSIFFLAGS, &request) })
}

/// Lets this process and its children open as many files as an engine would.
pub fn allow_many_files() -> io::Result<()> {
    succeeded(setrlimit(RLIMIT_NOFILE, &[1 << 20; 2]))
}

/// Keeps this process, and all that it starts, from ever gaining a privilege.
pub fn renounce_privileges() -> io::Result<()> {
    let zero: c_ulong = 0;
    // SAFETY: both options take only integers. The first fails past the kernel's last capability.
    unsafe {
        for capability in 0..64 as c_ulong {
            prctl(PR_CAPBSET_DROP, capability);
        }
        succeeded(prctl(PR_SET_NO_NEW_PRIVS, 1 as c_ulong, zero, zero, zero))
    }
}

fn succeeded(result: c_int) -> io::Result<()> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
