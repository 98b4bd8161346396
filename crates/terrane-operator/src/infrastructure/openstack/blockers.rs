//! Removes what a shoot's cloud controller manager has left in the way of a delete.

use std::net::Ipv4Addr;
use std::time::Duration;

use ipnet::Ipv4Net;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::client::{Cloud, Service, send};
use crate::infrastructure::{ErrorCode, Problem};

const PAUSE: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_mins(5);

/// Repeats `attempt` while it finds something in the way, or fails for a reason that may pass.
async fn retry<F: Future<Output = Result<(), Problem>>>(attempt: impl Fn() -> F) -> Result<(), Problem> {
    let deadline = Instant::now() + TIMEOUT;
    let permanent = [ErrorCode::Unauthenticated, ErrorCode::Unauthorized].into();
    loop {
        match attempt().await {
            Err(problem) if problem.codes.is_disjoint(&permanent) && Instant::now() < deadline => sleep(PAUSE).await,
            result => return result,
        }
    }
}

#[derive(Deserialize)]
struct Router {
    #[serde(default)]
    routes: Vec<Route>,
    revision_number: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Route {
    destination: String,
    nexthop: String,
}

/// Removes the routes that lead into `workers`. The router may be gone, or serve other shoots too.
pub(super) async fn clear_routes(cloud: &Cloud, router: &str, workers: Ipv4Net) -> Result<(), Problem> {
    let path = ["routers", router];
    retry(|| async {
        let found = cloud.get(Service::Network, &path, "router").await?;
        let Some(Router { mut routes, revision_number }) = found else { return Ok(()) };
        let before = routes.len();
        routes.retain(|route| !route.nexthop.parse::<Ipv4Addr>().is_ok_and(|hop| workers.contains(&hop)));
        if routes.len() == before {
            return Ok(());
        }
        let mut request =
            cloud.request(Method::PUT, Service::Network, &path)?.json(&json!({"router": {"routes": routes}}));
        // The whole list is replaced, so a route that another shoot adds meanwhile must make this fail.
        if let Some(revision) = revision_number {
            request = request.header("If-Match", format!("revision_number={revision}"));
        }
        send(request).await?.succeeded()
    })
    .await
}

#[derive(Deserialize)]
struct LoadBalancer {
    id: String,
    name: Option<String>,
    vip_subnet_id: Option<String>,
    provisioning_status: String,
}

/// Deletes the load balancers of the shoot's Services, and waits until they are gone. Their floating IPs stay.
pub(super) async fn clear_load_balancers(cloud: &Cloud, shoot: &str, subnet: &str) -> Result<(), Problem> {
    if !cloud.has(Service::LoadBalancer) {
        return Ok(());
    }
    // Without the last underscore, this would match a shoot whose name merely begins alike.
    let prefix = format!("kube_service_{shoot}_");
    retry(|| async {
        let path = ["lbaas", "loadbalancers"];
        let filter = [("vip_subnet_id", subnet)];
        let mut left: Vec<LoadBalancer> = cloud.list(Service::LoadBalancer, &path, "loadbalancers", &filter).await?;
        left.retain(|it| {
            let is_ours = it.name.as_ref().is_some_and(|name| name.starts_with(&prefix));
            is_ours && it.vip_subnet_id.as_deref() == Some(subnet) && it.provisioning_status != "DELETED"
        });
        for balancer in left.iter().filter(|it| matches!(it.provisioning_status.as_str(), "ACTIVE" | "ERROR")) {
            let request = cloud.request(Method::DELETE, Service::LoadBalancer, &[path[0], path[1], &balancer.id])?;
            let answer = send(request.query(&[("cascade", "true")])).await?;
            if answer.status != StatusCode::NOT_FOUND {
                answer.succeeded()?;
            }
        }
        let left: Vec<_> = left.iter().map(|it| format!("{} ({})", it.id, it.provisioning_status)).collect();
        let description = format!("These load balancers are still in the nodes' subnet: {}", left.join(", "));
        if left.is_empty() { Ok(()) } else { Err(Problem::new(ErrorCode::Dependencies, description)) }
    })
    .await
}
