//! RFC 3161 timestamps. `der` splits them, and `webpki` checks signatures and certificates.

use std::time::Duration;

use der::asn1::AnyRef;
use der::{Decode, Reader, SliceReader};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use sha2::{Digest, Sha256, Sha384, Sha512};
use webpki::{EndEntityCert, KeyUsage};

use crate::{Hash, Malformed, Time};

// Object identifiers, each with its tag and length.
const SHA_256: &[u8] = b"\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01";
const TST_INFO: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x01\x04";
const CONTENT_TYPE: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x03";
const MESSAGE_DIGEST: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x04";
const TIME_STAMPING: &[u8] = b"\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x08";

/// The tags of `[0]` and of a set.
const FIRST_OPTION: u8 = 0xa0;
const SET: u8 = 0x31;

/// The ways to check a signature, which the caller brings so that this crate needs no C code.
pub type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

/// The certificates that a verifier trusts for timestamps: authorities' own, or their issuers'.
#[derive(Debug, Clone)]
pub struct Authority {
    trusted: Vec<CertificateDer<'static>>,
    algorithms: Algorithms,
}

/// A `TimeStampResp` for some data. Nothing in it has been authenticated.
#[derive(Debug)]
pub struct Reply<'a> {
    time: Time,
    certificates: Vec<CertificateDer<'a>>,
    /// The signed attributes, which hold the hash of the time and of the data's hash.
    signed: Vec<u8>,
    signature: &'a [u8],
}

/// The `TimeStampReq` for `data`, which asks for the authority's certificate too. It has no nonce:
/// a replayed answer for the same data is just as true.
pub fn request(data: &[u8]) -> Vec<u8> {
    let (version, with_certificate) = (b"\x02\x01\x01", b"\x01\x01\xff");
    let hash = Hash::of(&[data]).0;
    let imprint = [b"\x30\x31\x30\x0d", SHA_256, b"\x05\x00\x04\x20", &hash].concat();
    [&b"\x30\x39"[..], version, &imprint, with_certificate].concat()
}

fn content(element: &[u8]) -> Option<&[u8]> {
    AnyRef::from_der(element).ok().map(AnyRef::value)
}

/// The elements within `element`, each with its tag and length.
fn parts(element: &[u8]) -> Option<Vec<&[u8]>> {
    let (mut reader, mut parts) = (SliceReader::new(content(element)?).ok()?, Vec::new());
    while !reader.is_finished() {
        parts.push(reader.tlv_bytes().ok()?);
    }
    Some(parts)
}

impl<'a> Reply<'a> {
    /// Reads `reply`, if it grants a timestamp and that is for `data`.
    pub fn parse(reply: &'a [u8], data: &[u8]) -> Option<Self> {
        let [status, token] = parts(reply)?[..] else { return None };
        let granted = matches!(content(parts(status)?.first()?)?, [0 | 1]);
        let signed_data = parts(content(parts(token)?.get(1)?)?)?;
        let [_, _, enclosed, ref options @ .., signers] = signed_data[..] else { return None };
        let [TST_INFO, info] = parts(enclosed)?[..] else { return None };
        let info = content(content(info)?)?;
        let [_, _, imprint, _, time, ..] = parts(info)?[..] else { return None };
        let [algorithm, hash] = parts(imprint)?[..] else { return None };
        let is_for_data =
            *parts(algorithm)?.first()? == SHA_256 && content(hash)? == Hash::of(&[data]).0;

        let [_, _, _, attributes, _, signature, ..] = parts(content(signers)?)?[..] else {
            return None;
        };
        let attribute = |name: &[u8]| {
            let mut all = parts(attributes)?.into_iter().filter_map(parts);
            content(all.find(|it| it.first() == Some(&name))?.get(1)?)
        };
        let digest = content(attribute(MESSAGE_DIGEST)?)?;
        let digests = [&Sha256::digest(info)[..], &Sha384::digest(info), &Sha512::digest(info)]
            .map(<[u8]>::to_vec);
        let is_bound =
            attribute(CONTENT_TYPE)? == TST_INFO && digests.iter().any(|it| it == digest);

        let certificates = options.iter().find(|it| it[0] == FIRST_OPTION).and_then(|it| parts(it));
        let (day, clock) = str::from_utf8(content(time)?).ok()?.split_at_checked(8)?;
        (granted && is_for_data && is_bound).then_some(Self {
            time: format!("{day}T{clock}").parse::<jiff::Timestamp>().ok()?.into(),
            certificates: certificates.into_iter().flatten().take(16).map(Into::into).collect(),
            signed: [&[SET], &attributes[1..]].concat(),
            signature: content(signature)?,
        })
    }

    /// The time that it claims.
    pub fn claimed_time(&self) -> Time {
        self.time
    }
}

impl Authority {
    /// Reads one or more certificates in PEM.
    pub fn from_pem(pem: &str, algorithms: Algorithms) -> Result<Self, Malformed> {
        let pem = pem.trim_start_matches('\u{feff}').as_bytes();
        match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
            Ok(trusted) if !trusted.is_empty() => Ok(Self { trusted, algorithms }),
            _ => Err("it holds no certificate in PEM, or a damaged one".into()),
        }
    }

    /// The time in `reply`, if its signer's certificate is trusted, or was at that time good for
    /// timestamping under a trusted one. Revocation cannot be known offline.
    pub fn check(&self, reply: &Reply<'_>) -> Option<Time> {
        let anchors =
            self.trusted.iter().filter_map(|it| webpki::anchor_from_trusted_cert(it).ok());
        let anchors: Vec<_> = anchors.collect();
        let then = UnixTime::since_unix_epoch(Duration::from_micros(reply.time.micros() as u64));
        let vouches = |der: &CertificateDer<'_>| {
            let Ok(signer) = EndEntityCert::try_from(der) else { return false };
            let mut algorithms = self.algorithms.iter();
            let (usage, chain) = (KeyUsage::required(&TIME_STAMPING[2..]), &reply.certificates);
            algorithms
                .any(|it| signer.verify_signature(*it, &reply.signed, reply.signature).is_ok())
                && (self.trusted.iter().any(|it| it[..] == der[..])
                    || signer
                        .verify_for_usage(self.algorithms, &anchors, chain, then, usage, None, None)
                        .is_ok())
        };
        (reply.certificates.iter().any(vouches) || self.trusted.iter().any(vouches))
            .then_some(reply.time)
    }
}
