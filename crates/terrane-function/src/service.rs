//! The gRPC service, under both of its names.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{Grpc, UnaryService};
use tonic::{Code, Status};
use tonic_prost::ProstCodec;

use crate::exchange;
use crate::proto::{RunFunctionRequest, RunFunctionResponse};

const METHODS: [&str; 2] = [
    "/apiextensions.fn.proto.v1.FunctionRunnerService/RunFunction",
    "/apiextensions.fn.proto.v1beta1.FunctionRunnerService/RunFunction",
];

#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub(crate) max_request_bytes: usize,
}

impl Function {
    async fn answer(self, request: http::Request<Body>) -> http::Response<Body> {
        if !METHODS.contains(&request.uri().path()) {
            return Status::unimplemented("the only method is FunctionRunnerService.RunFunction").into_http();
        }
        let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(self.max_request_bytes);
        let response = grpc.unary(RunFunction, request).await;
        // tonic refuses a large message by its header, with a code of its own and no word of the remedy.
        if Status::from_header_map(response.headers()).is_some_and(|status| status.code() == Code::OutOfRange) {
            let limit = self.max_request_bytes;
            let message = format!("the request is over the limit of {limit} bytes; raise --max-recv-message-size");
            return Status::resource_exhausted(message).into_http();
        }
        response
    }
}

impl Service<http::Request<Body>> for Function {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let function = *self;
        Box::pin(async move { Ok(function.answer(request).await) })
    }
}

struct RunFunction;

impl UnaryService<RunFunctionRequest> for RunFunction {
    type Response = RunFunctionResponse;
    type Future = Ready<Result<tonic::Response<RunFunctionResponse>, Status>>;

    fn call(&mut self, request: tonic::Request<RunFunctionRequest>) -> Self::Future {
        ready(Ok(tonic::Response::new(exchange::run(request.into_inner()))))
    }
}
