# A tour of Stompgate with the stomp gem.
require "stomp"
require "uri"

SHOWN = %w[redelivered kubemq-sequence correlation-id stomp-error].freeze
ARRIVED = Queue.new
$stdout.sync = true

def receive
  message = ARRIVED.pop
  shown = message.headers.slice(*SHOWN).map { |name, value| "#{name}:#{value}" }
  puts [message.headers["destination"], message.body.inspect, *shown].join(" ")
  message
end

url = URI(ENV.fetch("KUBEMQ_STOMP_URL", "tcp://localhost:61613"))
run = "ruby-#{(Time.now.to_f * 1000).to_i}"

# Without these connect headers the gem speaks STOMP 1.0, which has neither NACK nor heart-beats.
client = Stomp::Client.new(
  hosts: [{ host: url.hostname, port: url.port }],
  connect_headers: { "accept-version" => "1.2", "host" => url.hostname, "heart-beat" => "10000,10000" },
  reliable: false
)

# A queue: refuse a job, get it again, and accept it.
jobs = "/queue/#{run}/jobs"
client.subscribe(jobs, ack: "client-individual") { |message| ARRIVED << message }
client.publish(jobs, "job 1")
client.nack(receive)
client.ack(receive)

# Events: * stands for one segment, so the humidity does not arrive.
client.subscribe("/topic/#{run}/*/temperature") { |message| ARRIVED << message }
client.publish("/topic/#{run}/kitchen/humidity", "60")
client.publish("/topic/#{run}/kitchen/temperature", "21")
client.publish("/topic/#{run}/garage/temperature", "12")
2.times { receive }

# The store: send first, and replay afterwards.
door = "/topic-store/#{run}/door"
client.publish(door, "opened")
client.publish(door, "closed")
client.subscribe(door, "start-from" => "first") { |message| ARRIVED << message }
2.times { receive }

# Commands and queries: a failure or a timeout is a reply with a stomp-error header.
client.subscribe("/reply/tour") { |message| ARRIVED << message }
%w[command query].product(%w[succeed fail ignore]) do |pattern, wish|
  headers = { "reply-to" => "/reply/tour", "correlation-id" => "#{pattern}-#{wish}", "timeout" => "3000" }
  client.publish("/#{pattern}/demo", wish, headers)
  receive
end

# Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
shout = "/query/#{run}/shout"
client.subscribe(shout, "stompgate-responder" => "true") { |message| ARRIVED << message }
client.publish(shout, "hello", "reply-to" => "/reply/tour")
request = receive
client.publish(request.headers["reply-to"], request.body.upcase)
receive

puts "Idle for 35 s, on heart-beats alone"
sleep 35
client.publish(jobs, "job 2")
client.ack(receive)
client.close
