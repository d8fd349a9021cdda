//! A tour of Stompgate with async-stomp.
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use async_stomp::client::{ClientTransport, Connector, Subscriber, disconnect};
use async_stomp::{AckMode, FromServer, ToServer};
use futures::prelude::*;

const SHOWN: [&str; 4] = ["redelivered", "kubemq-sequence", "correlation-id", "stomp-error"];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let url = std::env::var("KUBEMQ_STOMP_URL").unwrap_or("tcp://localhost:61613".into());
    let address = url.strip_prefix("tcp://").context("KUBEMQ_STOMP_URL must be tcp://host:port")?;
    let run = format!("rust-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis());

    let connector = Connector::builder().server(address.trim_end_matches('/')).virtualhost("/");
    let mut client = Client(connector.heartbeat(10_000, 10_000).connect().await?);

    // A queue: refuse a job, get it again, and accept it.
    let jobs = format!("/queue/{run}/jobs");
    client.subscribe(&jobs, AckMode::ClientIndividual, &[]).await?;
    client.send(&jobs, "job 1", &[]).await?;
    let id = client.receive().await?.id;
    client.0.send(ToServer::Nack { id, transaction: None }.into()).await?;
    let id = client.receive().await?.id;
    client.0.send(ToServer::Ack { id, transaction: None }.into()).await?;

    // Events: * stands for one segment, so the humidity does not arrive.
    client.subscribe(&format!("/topic/{run}/*/temperature"), AckMode::Auto, &[]).await?;
    client.send(&format!("/topic/{run}/kitchen/humidity"), "60", &[]).await?;
    client.send(&format!("/topic/{run}/kitchen/temperature"), "21", &[]).await?;
    client.send(&format!("/topic/{run}/garage/temperature"), "12", &[]).await?;
    client.receive().await?;
    client.receive().await?;

    // The store: send first, and replay afterwards.
    let door = format!("/topic-store/{run}/door");
    client.send(&door, "opened", &[]).await?;
    client.send(&door, "closed", &[]).await?;
    client.subscribe(&door, AckMode::Auto, &[("start-from", "first")]).await?;
    client.receive().await?;
    client.receive().await?;

    // Commands and queries: a failure or a timeout is a reply with a stomp-error header.
    client.subscribe("/reply/tour", AckMode::Auto, &[]).await?;
    for pattern in ["command", "query"] {
        for wish in ["succeed", "fail", "ignore"] {
            let correlation_id = format!("{pattern}-{wish}");
            let headers = [("reply-to", "/reply/tour"), ("correlation-id", &correlation_id), ("timeout", "3000")];
            client.send(&format!("/{pattern}/demo"), wish, &headers).await?;
            client.receive().await?;
        }
    }

    // Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
    let shout = format!("/query/{run}/shout");
    client.subscribe(&shout, AckMode::Auto, &[("stompgate-responder", "true")]).await?;
    client.send(&shout, "hello", &[("reply-to", "/reply/tour")]).await?;
    let request = client.receive().await?;
    client.send(&request.reply_to.context("the request has no reply-to")?, &request.body.to_uppercase(), &[]).await?;
    client.receive().await?;

    println!("Idle for 35 s, on heart-beats alone");
    tokio::time::sleep(Duration::from_secs(35)).await;
    client.send(&jobs, "job 2", &[]).await?;
    let id = client.receive().await?.id;
    client.0.send(ToServer::Ack { id, transaction: None }.into()).await?;
    disconnect(&mut client.0, "bye").await
}

struct Received {
    /// What an ACK or NACK takes.
    id: String,
    reply_to: Option<String>,
    body: String,
}

struct Client(ClientTransport);

impl Client {
    async fn subscribe(&mut self, destination: &str, ack: AckMode, headers: &[(&str, &str)]) -> Result<()> {
        let subscriber = Subscriber::builder().destination(destination).id(destination);
        self.0.send(subscriber.ack(ack).headers(owned(headers)).subscribe()).await
    }

    async fn send(&mut self, destination: &str, body: &str, headers: &[(&str, &str)]) -> Result<()> {
        let (headers, body) = (Some(owned(headers)), Some(body.into()));
        self.0.send(ToServer::Send { destination: destination.into(), transaction: None, headers, body }.into()).await
    }

    /// Prints the next message, and returns it.
    async fn receive(&mut self) -> Result<Received> {
        let frame = self.0.next().await.context("the server closed the connection")??.content;
        let FromServer::Message { destination, message_id, ack, headers, body, .. } = frame else {
            bail!("expected a message, not {frame:?}");
        };
        let body = String::from_utf8_lossy(&body.unwrap_or_default()).into_owned();
        print!("{destination} {body:?}");
        for (name, value) in headers.iter().filter(|(name, _)| SHOWN.contains(&name.as_str())) {
            print!(" {name}:{value}");
        }
        println!();
        let reply_to = headers.into_iter().find(|(name, _)| name == "reply-to").map(|(_, value)| value);
        Ok(Received { id: ack.unwrap_or(message_id), reply_to, body })
    }
}

fn owned(headers: &[(&str, &str)]) -> Vec<(String, String)> {
    headers.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}
