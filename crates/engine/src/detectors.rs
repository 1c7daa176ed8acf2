//! The detectors, which turn evidence about a running step into findings. They run side by side.
//! To add one, implement [`Detector`] and list it in the agent's `detectors`.

mod assessing;
mod detector;
mod gpu;
mod hang;
mod series;
mod watched;

pub use self::{assessing::*, detector::*, gpu::*, hang::*, series::*, watched::*};
