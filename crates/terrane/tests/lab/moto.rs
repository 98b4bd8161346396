//! A mock of AWS on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use harness::lab;

pub(crate) struct Moto {
    server: Child,
    pub(crate) url: String,
}

impl Moto {
    pub(crate) fn start() -> Self {
        let mut command = lab::command("moto_server");
        let mut server =
            command.args(["-H", "127.0.0.1", "-p", "0"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = log.find_map(|line| Some(line.split_once("Running on ")?.1.trim().to_owned())).unwrap();
        std::thread::spawn(move || log.count());
        Self { server, url }
    }

    /// Points the aws provider here, with fake credentials.
    pub(crate) fn provider_block(&self) -> String {
        let endpoints =
            ["ec2", "iam", "s3", "ssm", "sts"].map(|service| format!("{service} = {:?}\n", self.url)).concat();
        format!(
            r#"provider "aws" {{
              region                  = "us-east-1"
              access_key              = "testing"
              secret_key              = "testing"
              skip_metadata_api_check = true
              s3_use_path_style       = true
              endpoints {{
                {endpoints}
              }}
            }}"#
        )
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}
