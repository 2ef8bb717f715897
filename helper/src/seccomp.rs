//! Refuses the system calls that take disk space without writing it.
//!
//! No measuring could keep up with those calls. A program takes the errors to mean an old kernel
//! or file system, and writes its data instead.

#![allow(
    unsafe_code,
    reason = "the standard library cannot install a seccomp filter"
)]

use std::{
    ffi::{c_int, c_ulong},
    io,
};

/// For each architecture: its audit number, and its numbers for `fallocate` and `ioctl`.
/// The native architecture is first, and its 32-bit form is second.
#[cfg(target_arch = "x86_64")]
const ARCHITECTURES: [[u32; 3]; 2] = [[0xc000_003e, 285, 16], [0x4000_0003, 324, 54]];
#[cfg(target_arch = "aarch64")]
const ARCHITECTURES: [[u32; 3]; 2] = [[0xc000_00b7, 47, 29], [0x4000_0028, 352, 54]];
/// An io_uring can allocate space too.
const IO_URING_SETUP: u32 = 425;
/// Marks a call of the x32 interface, which has other numbers.
const X32: u32 = 0x4000_0000;
/// The type and number of the requests `ALLOCSP`, `RESVSP`, their 64-bit forms, and `ZERO_RANGE`.
const RESERVATIONS: [u32; 5] = [0x580a, 0x5824, 0x5828, 0x582a, 0x5839];

const ALLOW: u32 = 0x7fff_0000;
const NO_SUCH_CALL: u32 = 0x5_0000 | 38;
const NOT_SUPPORTED: u32 = 0x5_0000 | 95;
/// Offsets into `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const SECOND_ARGUMENT: u32 = 24;

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;
const PR_SET_SECCOMP: c_int = 22;
const SECCOMP_MODE_FILTER: c_ulong = 2;

/// An operation, how far to skip if it is true and if it is false, and its operand.
#[repr(C)]
struct Instruction(u16, u8, u8, u32);

#[repr(C)]
struct Program(u16, *const Instruction);

// SAFETY: this is the C library's signature.
unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
}

/// Installs the filter for this thread, and for every thread and process that it starts.
pub fn install() -> io::Result<()> {
    let plain = |operation, operand| Instruction(operation, 0, 0, operand);
    let refuse = |test, operand, error| [Instruction(test, 0, 1, operand), plain(RETURN, error)];
    let mut program = vec![plain(LOAD, ARCHITECTURE)];

    for [architecture, fallocate, ioctl] in ARCHITECTURES {
        let mut rules = vec![plain(LOAD, NUMBER)];
        rules.extend(refuse(IF_AT_LEAST, X32, NO_SUCH_CALL));
        rules.extend(refuse(IF_EQUAL, IO_URING_SETUP, NO_SUCH_CALL));
        rules.extend(refuse(IF_EQUAL, fallocate, NOT_SUPPORTED));
        rules.extend([
            Instruction(IF_EQUAL, 1, 0, ioctl),
            plain(RETURN, ALLOW),
            plain(LOAD, SECOND_ARGUMENT),
            plain(AND, 0xffff),
        ]);
        rules.extend(
            RESERVATIONS
                .into_iter()
                .flat_map(|request| refuse(IF_EQUAL, request, NOT_SUPPORTED)),
        );
        rules.push(plain(RETURN, ALLOW));
        program.push(Instruction(IF_EQUAL, 0, rules.len() as u8, architecture));
        program.extend(rules);
    }
    program.push(plain(RETURN, NO_SUCH_CALL));

    let filter = Program(program.len() as u16, program.as_ptr());
    // SAFETY: `filter` has the program's true length, and the kernel copies the program before the
    // call returns.
    match unsafe { prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
