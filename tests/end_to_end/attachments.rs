//! Images that people upload to an issue reach the worker.
