//! Damaged certificates in a user's Secret.

use chrono::TimeDelta;
use chronosdb_protocol::certificate::Certificate;
use chronosdb_storage::fixtures::at;
use fuzzing::Fuzz;

use super::authority::{Authority, renewal_time};

#[test]
fn certificates() {
    let issued = Authority::generate("server", TimeDelta::days(365), at(1_900_000_000)).unwrap();
    Fuzz::binary([Certificate::all(&issued.certificate)[0].der.to_vec()]).cases(500).run(|der| {
        let text = pem::encode(&pem::Pem::new("CERTIFICATE", der));
        renewal_time(Certificate::all(&text).first()?);
        Authority::read(&text, &issued.key, &text).ok().map(drop)
    });
}
