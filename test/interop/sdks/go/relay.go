// The relay of relay.ts on KubeMQ's Go SDK.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"strings"
	"time"

	kubemq "github.com/kubemq-io/kubemq-go"
	queues "github.com/kubemq-io/kubemq-go/queues_stream"
)

const patience = 20 * time.Second

var ctx = context.Background()

func stopOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	stopOn(err)
	return value
}

func main() {
	address := netip.MustParseAddrPort(os.Args[1])
	host, port := address.Addr().String(), int(address.Port())
	client := must(kubemq.NewClient(ctx, kubemq.WithAddress(host, port), kubemq.WithClientId("relay")))
	go relayJobs(must(queues.NewQueuesStreamClient(ctx, queues.WithAddress(host, port), queues.WithClientId("relay"))))

	failures := make(chan error)
	checks := must(client.SubscribeToEvents(ctx, "check", "", failures))
	events := must(client.SubscribeToEvents(ctx, "in.*", "", failures))
	stored := must(client.SubscribeToEventsStore(ctx, "in.store", "", failures, kubemq.StartFromFirstEvent()))
	commands := must(client.SubscribeToCommands(ctx, "work", "", failures))
	queries := must(client.SubscribeToQueries(ctx, "work", "", failures))
	for {
		select {
		case err := <-failures:
			stopOn(err)
		case <-checks:
			go check(client)
		case event := <-events:
			stopOn(client.E().SetChannel("out.events").SetBody(event.Body).SetMetadata(event.Metadata).SetTags(event.Tags).Send(ctx))
		case event := <-stored:
			stopOn(must(client.ES().SetChannel("out.store").SetBody(event.Body).SetMetadata(event.Metadata).SetTags(event.Tags).Send(ctx)).Err)
		case command := <-commands:
			answer(client.R().SetRequestId(command.Id).SetResponseTo(command.ResponseTo), command.Body, command.Metadata, command.Tags)
		case query := <-queries:
			answer(client.R().SetRequestId(query.Id).SetResponseTo(query.ResponseTo), query.Body, query.Metadata, query.Tags)
		}
	}
}

func answer(response *kubemq.Response, body []byte, metadata string, tags map[string]string) {
	switch string(body) {
	case "ignore":
		return
	case "fail":
		response.SetError(errors.New("refused"))
	}
	stopOn(response.SetBody(body).SetMetadata(metadata).SetTags(tags).SetExecutedAt(time.Now()).Send(ctx))
}

func relayJobs(client *queues.QueuesStreamClient) {
	for {
		poll := queues.NewPollRequest().SetChannel("in.queue").SetMaxItems(10).SetWaitTimeout(60_000)
		for _, job := range must(client.Poll(ctx, poll)).Messages {
			fmt.Println("deliveries", job.Attributes.ReceiveCount)
			if job.Attributes.ReceiveCount == 1 {
				stopOn(job.NAck())
				continue
			}
			must(client.Send(ctx, queues.NewQueueMessage().SetChannel("out.queue").SetBody(job.Body).SetMetadata(job.Metadata).SetTags(job.Tags)))
			stopOn(job.Ack())
		}
	}
}

func check(client *kubemq.Client) {
	query := func(body string) string {
		request := client.Q().SetChannel("work").SetBody([]byte(body)).SetTimeout(patience)
		return string(must(request.SetCacheKey("k").SetCacheTTL(time.Minute).Send(ctx)).Body)
	}
	receive := func(peek bool) (texts []string) {
		request := client.RQM().SetChannel("own").SetMaxNumberOfMessages(2).SetWaitTimeSeconds(20).SetIsPeak(peek)
		for _, message := range must(request.Send(ctx)).Messages {
			texts = append(texts, string(message.Body))
		}
		return texts
	}
	batch := client.QMB()
	for _, body := range []string{"a", "b", "c"} {
		batch.Add(client.QM().SetChannel("own").SetBody([]byte(body)))
	}
	must(batch.Send(ctx))
	// Go makes these calls in the order written.
	seen := map[string]any{
		"executed":         must(client.C().SetChannel("work").SetBody([]byte("hello")).SetTimeout(patience).Send(ctx)).Executed,
		"answers":          []string{query("hello"), query("cached")},
		"waiting":          must(client.QueuesInfo(ctx, "own")).Waiting,
		"peeked":           receive(true),
		"pulled":           receive(false),
		"purged":           must(client.AQM().SetChannel("own").SetWaitTimeSeconds(1).Send(ctx)).AffectedMessages,
		"streamDeliveries": settleOneByOne(client),
		"version":          strings.Split(must(client.Ping(ctx)).Version, "-")[1],
	}
	fmt.Println("checked", string(must(json.Marshal(seen))))
}

// Uses the older kind of queue transaction, which has a stream for each message.
func settleOneByOne(client *kubemq.Client) int32 {
	next := func() *kubemq.QueueMessage { return must(client.SQM().SetChannel("single").Next(ctx, 20, 20)) }
	must(client.QM().SetChannel("single").SetBody([]byte("job")).Send(ctx))
	stopOn(next().Reject())
	again := next()
	stopOn(again.ExtendVisibility(30))
	stopOn(again.Ack())
	return again.Attributes.ReceiveCount
}
