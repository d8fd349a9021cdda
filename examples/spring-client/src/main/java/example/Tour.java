package example;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import java.lang.reflect.Type;
import java.net.URI;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.messaging.simp.stomp.ReactorNettyTcpStompClient;
import org.springframework.messaging.simp.stomp.StompHeaders;
import org.springframework.messaging.simp.stomp.StompSession;
import org.springframework.messaging.simp.stomp.StompSessionHandlerAdapter;

/** A tour of Stompgate with Spring's ReactorNettyTcpStompClient. */
public class Tour extends StompSessionHandlerAdapter {
  private static final List<String> SHOWN = List.of("redelivered", "kubemq-sequence", "correlation-id", "stomp-error");

  private record Frame(StompHeaders headers, String body) {}

  private final BlockingQueue<Frame> arrived = new LinkedBlockingQueue<>();

  public static void main(String[] arguments) throws Exception {
    var url = URI.create(System.getenv().getOrDefault("KUBEMQ_STOMP_URL", "tcp://localhost:61613"));
    // Heart-beats are on by default, at 10 s each way.
    var client = new ReactorNettyTcpStompClient(url.getHost(), url.getPort());
    try {
      var tour = new Tour();
      tour.walk(client.connectAsync(tour).get(20, SECONDS), "spring-" + System.currentTimeMillis());
    } finally {
      client.shutdown();
    }
  }

  private void walk(StompSession session, String run) throws InterruptedException {
    // A queue: refuse a job, get it again, and accept it.
    var jobs = "/queue/" + run + "/jobs";
    session.subscribe(headers(jobs, Map.of("ack", "client-individual")), this);
    session.send(jobs, "job 1".getBytes(UTF_8));
    session.acknowledge(receive().headers.getAck(), false);
    session.acknowledge(receive().headers.getAck(), true);

    // Events: * stands for one segment, so the humidity does not arrive.
    session.subscribe("/topic/" + run + "/*/temperature", this);
    session.send("/topic/" + run + "/kitchen/humidity", "60".getBytes(UTF_8));
    session.send("/topic/" + run + "/kitchen/temperature", "21".getBytes(UTF_8));
    session.send("/topic/" + run + "/garage/temperature", "12".getBytes(UTF_8));
    receive();
    receive();

    // The store: send first, and replay afterwards.
    var door = "/topic-store/" + run + "/door";
    session.send(door, "opened".getBytes(UTF_8));
    session.send(door, "closed".getBytes(UTF_8));
    session.subscribe(headers(door, Map.of("start-from", "first")), this);
    receive();
    receive();

    // Commands and queries: a failure or a timeout is a reply with a stomp-error header.
    session.subscribe("/reply/tour", this);
    for (var pattern : List.of("command", "query")) {
      for (var wish : List.of("succeed", "fail", "ignore")) {
        var request = Map.of("reply-to", "/reply/tour", "correlation-id", pattern + "-" + wish, "timeout", "3000");
        session.send(headers("/" + pattern + "/demo", request), wish.getBytes(UTF_8));
        receive();
      }
    }

    // Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
    var shout = "/query/" + run + "/shout";
    session.subscribe(headers(shout, Map.of("stompgate-responder", "true")), this);
    session.send(headers(shout, Map.of("reply-to", "/reply/tour")), "hello".getBytes(UTF_8));
    var request = receive();
    session.send(request.headers.getFirst("reply-to"), request.body.toUpperCase(Locale.ROOT).getBytes(UTF_8));
    receive();

    System.out.println("Idle for 35 s, on heart-beats alone");
    SECONDS.sleep(35);
    session.send(jobs, "job 2".getBytes(UTF_8));
    session.acknowledge(receive().headers.getAck(), true);
    session.disconnect();
  }

  private Frame receive() throws InterruptedException {
    var frame = Objects.requireNonNull(arrived.poll(20, SECONDS), "nothing arrived");
    if (frame.headers.getDestination() == null) throw new IllegalStateException("ERROR: " + frame);
    System.out.print(frame.headers.getDestination() + " \"" + frame.body + "\"");
    for (var name : SHOWN) {
      var value = frame.headers.getFirst(name);
      if (value != null) System.out.print(" " + name + ":" + value);
    }
    System.out.println();
    return frame;
  }

  private static StompHeaders headers(String destination, Map<String, String> others) {
    var headers = new StompHeaders();
    headers.setDestination(destination);
    others.forEach(headers::set);
    return headers;
  }

  @Override
  public Type getPayloadType(StompHeaders headers) {
    return byte[].class;
  }

  @Override
  public void handleFrame(StompHeaders headers, Object payload) {
    // An empty body arrives as null.
    arrived.add(new Frame(headers, payload == null ? "" : new String((byte[]) payload, UTF_8)));
  }
}
