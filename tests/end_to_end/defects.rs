//! Each test here shows that one defect which was found in a released version stays fixed.
