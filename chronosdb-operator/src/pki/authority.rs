//! A CA that can sign certificates: one that the operator generated, or one that the user provides.

use std::{collections::BTreeSet, fmt, sync::Arc};

use chrono::TimeDelta;
use chronosdb_api::database::Tls;
use chronosdb_etcd::tls::{self, Chain};
use chronosdb_protocol::{certificate::Certificate, tls_files::TlsFiles, verdicts::remembered};
use operator_core::Time;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, SignatureAlgorithm,
};
use rustls::{
    SignatureScheme,
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::SigningKey,
};

/// Certificates are valid from a little earlier, for clocks that lag.
pub const BACKDATE: TimeDelta = TimeDelta::minutes(15);
const SHORTEST_LEAF_LIFETIME: TimeDelta = TimeDelta::minutes(1);
const LONGEST_LEAF_LIFETIME: TimeDelta = TimeDelta::days(3650);

/// rcgen's default is P-384, with which a handshake costs the operator, etcd and its clients many times as much.
static NEW_KEYS: &SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
static ALGORITHMS: [(SignatureScheme, &SignatureAlgorithm); 4] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
    (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
];

#[derive(Clone)]
pub struct Authority {
    pub signer: Certificate,
    /// The certificates that must be sent with a leaf to link it to the anchors.
    pub intermediates: Vec<Certificate>,
    /// The certificates that go into trust bundles.
    pub anchors: Vec<Certificate>,
    /// In PEM, since reading it is costly, and it seldom signs.
    key: String,
}

/// The identity and lifetime of a leaf certificate.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    pub chain: Chain,
    pub common_name: String,
    pub names: BTreeSet<String>,
    pub lifetime: TimeDelta,
}

impl Subject {
    /// A client that etcd takes for `user`, or for nobody if that is empty.
    pub fn client(user: &str, spec: &Tls) -> Self {
        Self { chain: Chain::Client, common_name: user.into(), names: BTreeSet::new(), lifetime: leaf_lifetime(spec) }
    }

    /// Whether the leaf matches this subject, and is not due for renewal.
    pub fn is_met_by(&self, leaf: &Certificate, now: Time) -> bool {
        let lifetime = leaf.not_after - leaf.not_before - BACKDATE;
        (&leaf.common_name, &leaf.names, lifetime) == (&self.common_name, &self.names, self.lifetime)
            && now < renewal_time(leaf)
    }
}

pub fn leaf_lifetime(spec: &Tls) -> TimeDelta {
    TimeDelta::from_std(spec.certificate_lifetime.duration())
        .unwrap_or(TimeDelta::MAX)
        .clamp(SHORTEST_LEAF_LIFETIME, LONGEST_LEAF_LIFETIME)
}

/// When a third of its lifetime is left.
pub fn renewal_time(certificate: &Certificate) -> Time {
    certificate.not_after - (certificate.not_after - certificate.not_before - BACKDATE) / 3
}

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Issued {
    /// The leaf certificate, if the key is its own.
    pub fn leaf(&self) -> Option<Certificate> {
        Certificate::all(&self.certificate).into_iter().next().filter(|leaf| is_pair(leaf, &self.key))
    }
}

impl Authority {
    /// Reads a Secret in cert-manager's format.
    pub fn from_secret(files: &TlsFiles, now: Time) -> Result<Self, String> {
        let authority = Self::read(files.get("tls.crt"), files.get("tls.key"), files.get("ca.crt"))?;
        if authority.signer.not_after <= now {
            return Err(format!("its certificate expired at {}", authority.signer.not_after));
        }
        // Sign a test certificate, so that an unusable CA is refused now and not at the second stage of a rotation.
        let trial = Subject { chain: Chain::Server, common_name: "trial".into(), names: [].into(), lifetime: BACKDATE };
        let sign = || authority.issue(&trial, now);
        if !remembered("can sign", &[&authority.signer.der, authority.key.as_bytes()], || sign().is_ok()) {
            sign()?;
        }
        Ok(authority)
    }

    /// One of the operator's own CAs, from the CA Secret.
    pub fn stored(authorities: &TlsFiles, role: &str) -> Option<Self> {
        let pair = tls::pair(role);
        Self::read(authorities.get(&pair.certificate), authorities.get(&pair.key), "").ok()
    }

    pub fn read(chain: &str, key: &str, roots: &str) -> Result<Self, String> {
        let chain = Certificate::all(chain);
        let (signer, last) = chain.first().zip(chain.last()).ok_or("tls.crt holds no certificate in PEM")?;
        if !signer.is_ca {
            return Err("the certificate in tls.crt is not a CA's".into());
        }
        if !is_pair(signer, key) {
            read_key(key).ok_or("tls.key holds no unencrypted RSA (2048 to 4096), P-256, P-384 or Ed25519 key")?;
            return Err("tls.key is not the key of tls.crt".into());
        }
        let mut anchors = Certificate::all(roots);
        if !anchors.iter().any(|anchor| anchor == last || last.is_signed_by(anchor)) {
            anchors = vec![last.clone()];
        }
        let intermediates = chain.iter().filter(|link| !anchors.contains(link)).cloned().collect();
        Ok(Self { signer: signer.clone(), intermediates, anchors, key: key.into() })
    }

    /// `role` is what it signs for, such as `server`.
    pub fn generate(role: &str, lifetime: TimeDelta, now: Time) -> Result<Issued, rcgen::Error> {
        // The name has a random suffix, so that a bundle never holds two CAs of the same name.
        let mut params =
            params(&format!("ChronosDB {role} CA {:08x}", rand::random::<u32>()), &[].into(), lifetime, now)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate_for(NEW_KEYS)?;
        Ok(Issued { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    pub fn issue(&self, subject: &Subject, now: Time) -> Result<Issued, String> {
        let issued = self.sign(subject, now).map_err(|error| error.to_string())?;
        // rcgen rebuilds the issuer's name, and cannot repeat an attribute in it.
        match Certificate::all(&issued.certificate).first() {
            Some(leaf) if leaf.is_signed_by(&self.signer) => Ok(issued),
            _ => Err("the CA's subject repeats an attribute, such as DC or OU, which is not supported".into()),
        }
    }

    fn sign(&self, subject: &Subject, now: Time) -> Result<Issued, rcgen::Error> {
        use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};

        let mut params = params(&subject.common_name, &subject.names, subject.lifetime, now)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = match subject.chain {
            Chain::Server => vec![ServerAuth],
            Chain::Client => vec![ClientAuth],
            Chain::Peer => vec![ServerAuth, ClientAuth],
        };
        let own_key = read_key(&self.key).ok_or(rcgen::Error::CouldNotParseKeyPair)?;
        let signer = ALGORITHMS
            .iter()
            .find_map(|(scheme, algorithm)| Some(Signer(own_key.choose_scheme(&[*scheme])?, algorithm)));
        let issuer =
            Issuer::from_ca_cert_der(&self.signer.der, signer.ok_or(rcgen::Error::UnsupportedSignatureAlgorithm)?)?;
        let key = KeyPair::generate_for(NEW_KEYS)?;
        let certificate = params.signed_by(&key, &issuer)?.pem() + &to_pem(&self.intermediates);
        Ok(Issued { certificate, key: key.serialize_pem() })
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Authority({})", self.signer.common_name)
    }
}

fn params(
    name: &str,
    names: &BTreeSet<String>,
    lifetime: TimeDelta,
    now: Time,
) -> Result<CertificateParams, rcgen::Error> {
    let moment = |at: Time| time::OffsetDateTime::from_unix_timestamp(at.timestamp()).map_err(|_| rcgen::Error::Time);
    let mut params = CertificateParams::new(names.iter().cloned().collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    match name {
        // A subject must not be empty.
        "" => params.distinguished_name.push(DnType::OrganizationName, "ChronosDB"),
        name => params.distinguished_name.push(DnType::CommonName, name),
    }
    params.not_before = moment(now - BACKDATE)?;
    params.not_after = moment(now.checked_add_signed(lifetime).ok_or(rcgen::Error::Time)?)?;
    Ok(params)
}

/// rustls reads PKCS #1 and SEC 1 keys as well as the PKCS #8 ones that rcgen does.
fn read_key(pem: &str) -> Option<Arc<dyn SigningKey>> {
    rustls::crypto::ring::sign::any_supported_type(&PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?).ok()
}

/// `key` is in PEM.
pub fn is_pair(certificate: &Certificate, key: &str) -> bool {
    remembered("is a pair", &[&certificate.public_key, key.as_bytes()], || {
        read_key(key).is_some_and(|key| key.public_key().is_some_and(|public| *public == *certificate.public_key))
    })
}

struct Signer(Box<dyn rustls::sign::Signer>, &'static SignatureAlgorithm);

impl rcgen::PublicKeyData for Signer {
    /// Never read: rcgen takes the issuer's key identifier from its certificate.
    fn der_bytes(&self) -> &[u8] {
        &[]
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.1
    }
}

impl rcgen::SigningKey for Signer {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.0.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

pub fn to_pem<'a>(certificates: impl IntoIterator<Item = &'a Certificate>) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    certificates
        .into_iter()
        .map(|it| pem::encode_config(&pem::Pem::new("CERTIFICATE", it.der.to_vec()), config))
        .collect()
}
