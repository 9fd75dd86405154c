//! The client that errands and companions get. Its writes share the limit and the metric of those that a pass makes.

use std::sync::Arc;

use kube::{Client, client::Body};
use prometheus::IntCounter;

use super::gate::Gate;

pub(super) fn limited(client: &Client, gate: Arc<Gate>, writes: IntCounter) -> Client {
    let (namespace, client) = (client.default_namespace().to_owned(), client.clone());
    let send = move |request: http::Request<Body>| {
        let (client, gate, writes) = (client.clone(), gate.clone(), writes.clone());
        async move {
            if request.method().is_safe() {
                return client.send(request).await;
            }
            let place = gate.enter().await;
            writes.inc();
            place.hold_for(client.send(request)).await
        }
    };
    Client::new(tower::service_fn(send), namespace)
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, time::Duration};

    use futures::future::try_join_all;
    use tokio::time::{Instant, sleep};

    use super::{super::rush::Rush, *};

    #[tokio::test(start_paused = true)]
    async fn writes_wait_for_the_limit_and_are_counted_and_reads_do_neither() {
        let server = tower::service_fn(async |_: http::Request<Body>| {
            sleep(Duration::from_millis(100)).await;
            Ok::<_, Infallible>(http::Response::new(Body::empty()))
        });
        let (gate, writes) = (Arc::new(Gate::new(Rush::default())), IntCounter::new("writes", "Writes").unwrap());
        let client = limited(&Client::new(server, "shop"), gate, writes.clone());
        for (method, milliseconds, counted) in [("GET", 100, 0), ("PATCH", 200, 13)] {
            let request = || http::Request::builder().method(method).uri("/").body(Body::empty()).unwrap();
            let began = Instant::now();
            try_join_all((0..13).map(|_| client.send(request()))).await.unwrap();
            assert_eq!((began.elapsed().as_millis(), writes.get()), (milliseconds, counted), "{method}");
        }
    }
}
