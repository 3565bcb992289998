//! Issues a user's certificate. The next plan puts it into the Secret.

use chrono::Utc;
use chronosdb_api::ChronosDBUser;
use operator_core::{Failure, Key};

use super::{
    context::{Identity, Users},
    plan::Issue,
};

impl Users {
    pub fn issue(&self, user: &ChronosDBUser, Issue { username, subject, authority }: Issue) -> Result<(), Failure> {
        let issued = authority.issue(&subject, Utc::now());
        let issued = issued.map_err(|why| Failure::stalled("InvalidCA", why).during("issue a certificate"))?;
        self.fresh.lock().insert(Key::of(user), Identity { username, issued });
        Ok(())
    }
}
