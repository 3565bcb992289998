//! Reads what we need to know out of a certificate.

use std::{collections::BTreeSet, net::IpAddr};

use chrono::{DateTime, Utc};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_parser::{certificate::X509Certificate, extensions::GeneralName};

use crate::verdicts::remembered;

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub common_name: String,
    /// DNS names and IP addresses.
    pub names: BTreeSet<String>,
    pub not_before: DateTime<Utc>,
    pub not_after: DateTime<Utc>,
    pub is_ca: bool,
    /// As a DER SubjectPublicKeyInfo.
    pub public_key: Vec<u8>,
}

impl Certificate {
    /// The certificates in a PEM text. What cannot be read is left out.
    pub fn all(pem: &str) -> Vec<Self> {
        CertificateDer::pem_slice_iter(pem.as_bytes()).filter_map(|der| Self::read(der.ok()?)).collect()
    }

    fn read(der: CertificateDer<'static>) -> Option<Self> {
        let x509 = parse(&der)?;
        let alternatives = x509.subject_alternative_name().ok()?.map(|names| names.value.general_names.as_slice());
        let name = |name: &GeneralName<'_>| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
                Some(address.ok()?.to_string())
            }
            _ => None,
        };
        Some(Self {
            common_name: x509.subject().iter_common_name().find_map(|name| name.as_str().ok()).unwrap_or("").into(),
            names: alternatives.unwrap_or_default().iter().filter_map(name).collect(),
            not_before: DateTime::from_timestamp(x509.validity().not_before.timestamp(), 0)?,
            not_after: DateTime::from_timestamp(x509.validity().not_after.timestamp(), 0)?,
            is_ca: x509.is_ca(),
            public_key: x509.public_key().raw.to_vec(),
            der: der.clone(),
        })
    }

    pub fn is_signed_by(&self, issuer: &Self) -> bool {
        remembered("is signed by", &[&self.der, &issuer.der], || {
            parse(&self.der).zip(parse(&issuer.der)).is_some_and(|(ours, issuer)| {
                ours.issuer().as_raw() == issuer.subject().as_raw()
                    && ours.verify_signature(Some(issuer.public_key())).is_ok()
            })
        })
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    x509_parser::parse_x509_certificate(der).ok().map(|(_, x509)| x509)
}

/// Whether any certificate in `presented`, a leaf and its intermediates, is signed by one of `trusted`.
pub fn leads_to(presented: &[Certificate], trusted: &[Certificate]) -> bool {
    presented.iter().any(|link| trusted.iter().any(|anchor| link.is_signed_by(anchor)))
}
