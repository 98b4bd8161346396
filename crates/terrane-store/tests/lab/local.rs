//! The lock and the checkpoints of a local state, as OpenTofu sees them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use terrane_model::StoreError;
use terrane_store::{Backend, LockRequest, Purpose};

use crate::support::{Place, state};
use crate::{tofu, tofu_command};

#[tokio::test]
async fn our_lock_keeps_tofu_out_and_tofu_reads_our_checkpoint() {
    let place = Place::new();
    fs::write(place.directory.path().join("main.tf"), "resource \"terraform_data\" \"x\" { count = 2 }").unwrap();
    let mut store = place.loaded().await;
    store.checkpoint(&state(2), &[]).await.unwrap();
    // Closing another descriptor of the file would drop a classic record lock.
    assert_eq!(place.backend.read().await.unwrap().state, state(2));

    let refused = String::from_utf8(tofu(place.directory.path(), "plan").stderr).unwrap();
    assert!(refused.contains("Error acquiring the state lock") && refused.contains("terrane"), "{refused}");
    assert!(matches!(place.load().await, Err(StoreError::Locked { .. })));
    store.unlock().await.unwrap();
    assert!(tofu(place.directory.path(), "plan -detailed-exitcode").status.success());
}

#[tokio::test]
async fn tofus_lock_keeps_us_out_until_it_is_released() {
    let place = Place::new();
    fs::write(place.directory.path().join("main.tf"), "resource \"terraform_data\" \"x\" {}").unwrap();
    let mut apply =
        tofu_command(place.directory.path(), "apply").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(apply.stdout.take().unwrap()).lines();
    assert!(printed.any(|line| line.unwrap().contains("Only 'yes'")));

    let Err(StoreError::Locked { holder, .. }) = place.load().await else { panic!("the lock did not hold") };
    assert!(holder.contains("OperationTypeApply"), "{holder}");
    let patient = LockRequest::new(Purpose::Apply, Duration::MAX);
    let answer = async { apply.stdin.take().unwrap().write_all(b"yes\n").unwrap() };
    let (store, ()) = tokio::join!(place.backend.lock(&patient), answer);
    assert_eq!(store.unwrap().load().await.unwrap().state.objects.len(), 1);
    assert!(apply.wait().unwrap().success());
}
