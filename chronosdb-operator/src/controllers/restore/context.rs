//! The caches that the controller reads.

use crate::controllers::shared::caches::Caches;

pub struct Restores {
    pub caches: Caches,
}
