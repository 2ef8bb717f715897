//! Honest fixes and cheats, on real packages.
