//! OpenTofu takes the file of a rescued state.

use harness::process::assert_says;

use crate::support::backends::APPLY;
use crate::support::http_backend::Server;
use crate::support::rescue::{id_in, rescued, stored, with_only};

#[test]
fn a_state_that_the_backend_has_lost_comes_back_whole_and_tofu_takes_the_file() {
    let server = Server::start();
    let (first, ours) = rescued(&server);
    let before = stored(&server);
    let sandbox = with_only(&server, &first.read("errored.tfstate"));

    for pusher in [&sandbox, &first] {
        server.held.lock().state.clear();
        assert_says(&pusher.fails(APPLY), &["errored.tfstate"]);
        pusher.ok("state push errored.tfstate");
        let after = stored(&server);
        assert_eq!((id_in(&after, "ours"), id_in(&after, "note")), (ours.clone(), id_in(&before, "note")));
        assert_eq!((&after["lineage"], &after["outputs"]), (&before["lineage"], &before["outputs"]));
    }

    server.held.lock().state = before.to_string();
    sandbox.tofu("state push errored.tfstate").succeeded();
    assert_eq!(id_in(&stored(&server), "ours"), ours);
}
