//! A message names the real cause.
