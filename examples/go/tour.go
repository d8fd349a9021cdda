// A tour of Stompgate with go-stomp.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-stomp/stomp/v3"
	"github.com/go-stomp/stomp/v3/frame"
)

func main() {
	address := must(url.Parse(cmp.Or(os.Getenv("KUBEMQ_STOMP_URL"), "tcp://localhost:61613")))
	run := fmt.Sprint("go-", time.Now().UnixMilli())

	conn := must(stomp.Dial("tcp", address.Host, stomp.ConnOpt.HeartBeat(10*time.Second, 10*time.Second)))
	send := func(destination, body string, options ...func(*frame.Frame) error) {
		check(conn.Send(destination, "text/plain", []byte(body), append(options, stomp.SendOpt.Receipt)...))
	}

	// A queue: refuse a job, get it again, and accept it.
	jobs := must(conn.Subscribe("/queue/"+run+"/jobs", stomp.AckClientIndividual))
	send(jobs.Destination(), "job 1")
	check(conn.Nack(receive(jobs)))
	check(conn.Ack(receive(jobs)))

	// Events: * stands for one segment, so the humidity does not arrive.
	temperatures := must(conn.Subscribe("/topic/"+run+"/*/temperature", stomp.AckAuto))
	send("/topic/"+run+"/kitchen/humidity", "60")
	send("/topic/"+run+"/kitchen/temperature", "21")
	send("/topic/"+run+"/garage/temperature", "12")
	receive(temperatures)
	receive(temperatures)

	// The store: send first, and replay afterwards.
	door := "/topic-store/" + run + "/door"
	send(door, "opened")
	send(door, "closed")
	history := must(conn.Subscribe(door, stomp.AckAuto, stomp.SubscribeOpt.Header("start-from", "first")))
	receive(history)
	receive(history)

	// Commands and queries: a failure or a timeout is a reply with a stomp-error header.
	replies := must(conn.Subscribe("/reply/tour", stomp.AckAuto))
	for _, pattern := range []string{"command", "query"} {
		for _, wish := range []string{"succeed", "fail", "ignore"} {
			send("/"+pattern+"/demo", wish,
				stomp.SendOpt.Header("reply-to", "/reply/tour"),
				stomp.SendOpt.Header("correlation-id", pattern+"-"+wish),
				stomp.SendOpt.Header("timeout", "3000"))
			receive(replies)
		}
	}

	// Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
	shouts := must(conn.Subscribe("/query/"+run+"/shout", stomp.AckAuto,
		stomp.SubscribeOpt.Header("stompgate-responder", "true")))
	send(shouts.Destination(), "hello", stomp.SendOpt.Header("reply-to", "/reply/tour"))
	request := receive(shouts)
	send(request.Header.Get("reply-to"), strings.ToUpper(string(request.Body)))
	receive(replies)

	fmt.Println("Idle for 35 s, on heart-beats alone")
	time.Sleep(35 * time.Second)
	send(jobs.Destination(), "job 2")
	check(conn.Ack(receive(jobs)))
	check(conn.Disconnect())
}

func receive(subscription *stomp.Subscription) *stomp.Message {
	message := must(subscription.Read())
	fmt.Printf("%s %q", message.Destination, message.Body)
	for _, name := range []string{"redelivered", "kubemq-sequence", "correlation-id", "stomp-error"} {
		if value, found := message.Header.Contains(name); found {
			fmt.Printf(" %s:%s", name, value)
		}
	}
	fmt.Println()
	return message
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
