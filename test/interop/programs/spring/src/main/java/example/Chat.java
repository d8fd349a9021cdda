package example;

import com.sun.security.auth.UserPrincipal;
import java.security.Principal;
import java.util.Map;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.http.server.ServerHttpRequest;
import org.springframework.messaging.handler.annotation.DestinationVariable;
import org.springframework.messaging.handler.annotation.MessageMapping;
import org.springframework.messaging.simp.SimpMessagingTemplate;
import org.springframework.messaging.simp.annotation.SendToUser;
import org.springframework.messaging.simp.config.MessageBrokerRegistry;
import org.springframework.stereotype.Controller;
import org.springframework.web.socket.WebSocketHandler;
import org.springframework.web.socket.config.annotation.EnableWebSocketMessageBroker;
import org.springframework.web.socket.config.annotation.StompEndpointRegistry;
import org.springframework.web.socket.config.annotation.WebSocketMessageBrokerConfigurer;
import org.springframework.web.socket.server.support.DefaultHandshakeHandler;

/** Private messages between the users of /ws?name, through a broker relay. */
@SpringBootApplication
@EnableWebSocketMessageBroker
@Controller
public class Chat implements WebSocketMessageBrokerConfigurer {
  /** RabbitMQ wants a queue's sender to declare it as its subscriber did. */
  private static final Map<String, Object> SHORT_LIVED =
      Map.of("auto-delete", "true", "durable", "false", "exclusive", "false");

  private final ObjectProvider<SimpMessagingTemplate> template;
  private final int brokerPort;

  Chat(ObjectProvider<SimpMessagingTemplate> template, @Value("${stomp.port}") int brokerPort) {
    this.template = template;
    this.brokerPort = brokerPort;
  }

  public static void main(String[] arguments) {
    SpringApplication.run(Chat.class, arguments);
  }

  @Override
  public void registerStompEndpoints(StompEndpointRegistry endpoints) {
    endpoints.addEndpoint("/ws").setHandshakeHandler(new NameInQuery());
  }

  @Override
  public void configureMessageBroker(MessageBrokerRegistry broker) {
    broker.setApplicationDestinationPrefixes("/app");
    broker
        .enableStompBrokerRelay("/queue", "/topic", "/exchange")
        .setRelayHost("127.0.0.1")
        .setRelayPort(brokerPort)
        .setVirtualHost("/")
        .setUserDestinationBroadcast("/topic/unresolved-user")
        .setUserRegistryBroadcast("/topic/user-registry");
  }

  @MessageMapping("/queue/{user}")
  public void byQueue(@DestinationVariable String user, String words, Principal from) {
    template.getObject().convertAndSendToUser(user, "/queue/inbox", signed(from, words));
  }

  @MessageMapping("/short-lived/{user}")
  public void byShortLivedQueue(@DestinationVariable String user, String words, Principal from) {
    template.getObject().convertAndSendToUser(user, "/queue/notes", signed(from, words), SHORT_LIVED);
  }

  @MessageMapping("/exchange/{user}")
  public void byExchange(@DestinationVariable String user, String words, Principal from) {
    template.getObject().convertAndSendToUser(user, "/exchange/amq.direct/inbox", signed(from, words));
  }

  @MessageMapping("/whoami")
  @SendToUser(destinations = "/queue/inbox", broadcast = false)
  public String whoAmI(Principal user) {
    return user.getName();
  }

  private static String signed(Principal from, String words) {
    return from.getName() + " says " + words;
  }

  private static class NameInQuery extends DefaultHandshakeHandler {
    @Override
    protected Principal determineUser(
        ServerHttpRequest request, WebSocketHandler handler, Map<String, Object> attributes) {
      return new UserPrincipal(request.getURI().getQuery());
    }
  }
}
