package example;

import java.net.URI;
import java.util.Locale;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.messaging.handler.annotation.MessageMapping;
import org.springframework.messaging.handler.annotation.SendTo;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.stereotype.Controller;
import org.springframework.web.socket.config.annotation.EnableWebSocketMessageBroker;
import org.springframework.web.socket.config.annotation.StompEndpointRegistry;
import org.springframework.web.socket.config.annotation.WebSocketMessageBrokerConfigurer;

/** A Spring Boot application that relays its WebSocket clients, at /ws, to Stompgate. */
@SpringBootApplication
@EnableWebSocketMessageBroker
@Controller
public class Relay implements WebSocketMessageBrokerConfigurer {
  public static void main(String[] arguments) {
    SpringApplication.run(Relay.class, arguments);
  }

  @Override
  public void registerStompEndpoints(StompEndpointRegistry endpoints) {
    // Otherwise Spring's thread pool can let a SEND overtake the SUBSCRIBE before it.
    endpoints.setPreserveReceiveOrder(true);
    endpoints.addEndpoint("/ws");
  }

  @Override
  public void configureMessageBroker(MessageBrokerRegistry broker) {
    var url = URI.create(System.getenv().getOrDefault("KUBEMQ_STOMP_URL", "tcp://localhost:61613"));
    broker.setApplicationDestinationPrefixes("/app/");
    broker.setPreservePublishOrder(true);
    // Spring silently drops a frame whose prefix is not listed here.
    broker
        .enableStompBrokerRelay("/queue/", "/topic/", "/topic-store/", "/command/", "/query/", "/reply/")
        .setRelayHost(url.getHost())
        .setRelayPort(url.getPort());
  }

  /** The application's own messages go out on the relay's shared system connection. */
  @MessageMapping("/shout")
  @SendTo("/topic/shouts")
  public String shout(String words) {
    return words.toUpperCase(Locale.ROOT);
  }
}
