// A tour of Stompgate with Stomp.Net, which speaks STOMP 1.1.
using System.Text;
using Stomp.Net;

var url = Environment.GetEnvironmentVariable("KUBEMQ_STOMP_URL") ?? "tcp://localhost:61613";
var run = $"csharp-{DateTimeOffset.UtcNow.ToUnixTimeMilliseconds()}";

// Heart-beats are always on: it offers one every 10 s and asks for one every 30 s.
var settings = new StompConnectionSettings { RequestTimeout = TimeSpan.FromSeconds(20) };
using var connection = new ConnectionFactory(url, settings).CreateConnection();
connection.Start();
using var session = connection.CreateSession(AcknowledgementMode.IndividualAcknowledge);
using var producer = session.CreateProducer();

// A queue. Stomp.Net has no NACK, but closing a consumer puts back what it has not acknowledged.
var queue = session.GetQueue($"{run}/jobs");
producer.Send(queue, Message("job 1"));
using (var quitter = session.CreateConsumer(queue)) Receive(quitter);
using var jobs = session.CreateConsumer(queue);
Receive(jobs).Acknowledge();

// Events: * stands for one segment, so the humidity does not arrive.
using var temperatures = session.CreateConsumer(session.GetTopic($"{run}/*/temperature"));
producer.Send(session.GetTopic($"{run}/kitchen/humidity"), Message("60"));
producer.Send(session.GetTopic($"{run}/kitchen/temperature"), Message("21"));
producer.Send(session.GetTopic($"{run}/garage/temperature"), Message("12"));
Receive(temperatures);
Receive(temperatures);

// The store. Stomp.Net puts /queue/ before any name, and Stompgate takes it off again.
// It cannot set start-from, so a retroactive consumer stands for start-from:first.
var door = session.GetQueue($"/topic-store/{run}/door");
producer.Send(door, Message("opened"));
producer.Send(door, Message("closed"));
using var replaying = connection.CreateSession(AcknowledgementMode.IndividualAcknowledge);
((Stomp.Net.Stomp.Session)replaying).Retroactive = true;
using var history = replaying.CreateConsumer(door);
Receive(history);
Receive(history);

// Commands and queries: a failure or a timeout is a reply with a stomp-error header.
var inbox = session.GetQueue("/reply/tour");
using var replies = session.CreateConsumer(inbox);
foreach (var pattern in new[] { "command", "query" })
{
    foreach (var wish in new[] { "succeed", "fail", "ignore" })
    {
        var request = Message(wish);
        request.StompReplyTo = inbox;
        request.StompCorrelationId = $"{pattern}-{wish}";
        request.Headers["timeout"] = "3000";
        producer.Send(session.GetQueue($"/{pattern}/demo"), request);
        Receive(replies).Acknowledge();
    }
}

// This tour answers no query: Stomp.Net has no option that puts stompgate-responder on a SUBSCRIBE.

Console.WriteLine("Idle for 35 s, on heart-beats alone");
Thread.Sleep(35_000);
producer.Send(queue, Message("job 2"));
Receive(jobs).Acknowledge();

IBytesMessage Message(string body) => session.CreateBytesMessage(Encoding.UTF8.GetBytes(body));

static IBytesMessage Receive(IMessageConsumer consumer)
{
    var message = consumer.Receive(TimeSpan.FromSeconds(20)) ?? throw new TimeoutException("nothing arrived");
    // Stomp.Net strips /queue/ and /topic/, and leaves other prefixes in the name.
    var name = message.StompDestination.PhysicalName;
    var prefix = name.StartsWith('/') ? "" : message.StompDestination.IsTopic ? "/topic/" : "/queue/";
    Console.Write($"{prefix}{name} \"{Encoding.UTF8.GetString(message.Content)}\"");
    if (message.StompRedelivered) Console.Write(" redelivered:true");
    if (message.Headers.TryGetValue("kubemq-sequence", out var sequence)) Console.Write($" kubemq-sequence:{sequence}");
    if (message.StompCorrelationId is { } id) Console.Write($" correlation-id:{id}");
    if (message.Headers.TryGetValue("stomp-error", out var error)) Console.Write($" stomp-error:{error}");
    Console.WriteLine();
    return message;
}
