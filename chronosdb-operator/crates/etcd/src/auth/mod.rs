//! etcd's own authentication. Changing users or enabling it creates no revision, so watches and replays miss both.

pub mod accounts;
mod calls;
mod state;

pub(crate) use self::calls::{perform, read};
pub use self::{
    calls::Reading,
    state::{AuthState, AuthSwitch, SWITCHES_OFF},
};
