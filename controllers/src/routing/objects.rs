//! The EndpointSlices of the Services.

use k8s_openapi::api::{
    core::v1::ObjectReference,
    discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice},
};
use shoal_api::{Formation, Term};

use crate::{
    engines,
    meta::{self, Meta},
    roster::Seat,
};

/// The term that a slice was written in.
const TERM_ANNOTATION: &str = "shoal.dev/term";

/// Ties a slice to its Service.
pub(crate) const SERVICE_LABEL: &str = "kubernetes.io/service-name";

pub(super) fn slice(formation: &Formation, name: &str, term: Term, seats: &[Seat]) -> EndpointSlice {
    let engine = engines::traits(formation.spec.template.engine);
    let mut metadata = meta::child(formation, name);
    metadata.labels.get_or_insert_default().extend([
        (SERVICE_LABEL.into(), name.into()),
        ("endpointslice.kubernetes.io/managed-by".into(), "shoal.dev".into()),
    ]);
    metadata.annotations = Some([(TERM_ANNOTATION.into(), term.to_string())].into());
    let endpoint = |seat: &Seat| {
        Some(Endpoint {
            addresses: vec![seat.address()?.to_string()],
            conditions: Some(EndpointConditions { ready: Some(true), ..Default::default() }),
            node_name: seat.node().map(Into::into),
            target_ref: Some(ObjectReference {
                kind: Some("Pod".into()),
                namespace: Some(formation.space().into()),
                name: Some(seat.name().into()),
                ..Default::default()
            }),
            ..Default::default()
        })
    };
    let port = EndpointPort {
        name: Some(engine.slug.into()),
        port: Some(engine.port.into()),
        protocol: Some("TCP".into()),
        app_protocol: None,
    };
    let is_v6 = seats.iter().filter_map(Seat::address).any(|address| address.is_ipv6());
    EndpointSlice {
        metadata,
        address_type: if is_v6 { "IPv6" } else { "IPv4" }.into(),
        endpoints: seats.iter().filter_map(endpoint).collect(),
        ports: Some(vec![port]),
    }
}

pub(super) fn stamp(slice: &EndpointSlice) -> Term {
    Term(slice.annotation(TERM_ANNOTATION).and_then(|term| term.parse().ok()).unwrap_or_default())
}

/// Whether a slice leads to a member's present pod.
pub(super) fn lists(slice: &EndpointSlice, seat: &Seat) -> bool {
    let Some(address) = seat.address().map(|address| address.to_string()) else { return false };
    let named =
        |endpoint: &Endpoint| endpoint.target_ref.as_ref().and_then(|pod| pod.name.as_deref()) == Some(seat.name());
    slice.endpoints.iter().any(|endpoint| named(endpoint) && endpoint.addresses.contains(&address))
}
