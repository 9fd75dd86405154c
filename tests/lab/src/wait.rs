//! Waiting on conditions.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Repeats `attempt` until it succeeds. After `timeout`, fails with `description` and the last error.
///
/// `attempt` is written `async || { .. }`, or `|| async { .. }` where the result must be spawned.
pub async fn eventually<T, F>(description: &str, timeout: Duration, mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + timeout;
    let mut last_error = anyhow!("the first attempt never returned");
    let mut pause = FIRST_PAUSE;
    while let Ok(result) = timeout_at(deadline, attempt()).await {
        match result {
            Ok(value) => return Ok(value),
            Err(error) => last_error = error,
        }
        if Instant::now() + pause >= deadline {
            break;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    Err(anyhow!("waited {timeout:?} in vain for this: {description}. Last seen: {last_error:#}"))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use anyhow::{bail, ensure};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn returns_the_first_success() {
        let calls = Cell::new(0);
        let third = eventually("the third call", Duration::from_secs(5), async || {
            calls.set(calls.get() + 1);
            ensure!(calls.get() >= 3);
            Ok(calls.get())
        });
        assert_eq!(third.await.unwrap(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_attempt_neither_outlasts_the_timeout_nor_hides_the_last_error() {
        let hang = Cell::new(false);
        let result: Result<()> = eventually("pods are ready", Duration::from_secs(5), async || {
            if hang.replace(true) {
                std::future::pending::<()>().await;
            }
            bail!("one of three")
        })
        .await;
        let message = result.unwrap_err().to_string();
        assert!(message.contains("pods are ready") && message.contains("one of three"), "{message}");
    }
}
