<?php
// A tour of Stompgate with PHP's stomp extension, which speaks STOMP 1.0.

function receive(Stomp $stomp): StompFrame
{
    $frame = $stomp->readFrame() ?: throw new RuntimeException('nothing arrived');
    echo $frame->headers['destination'], " \"$frame->body\"";
    foreach (['redelivered', 'kubemq-sequence', 'correlation-id', 'stomp-error'] as $name) {
        if (isset($frame->headers[$name])) {
            echo " $name:{$frame->headers[$name]}";
        }
    }
    echo "\n";
    return $frame;
}

$run = 'php-' . (int) (microtime(true) * 1000);
$stomp = new Stomp(getenv('KUBEMQ_STOMP_URL') ?: 'tcp://localhost:61613');
$stomp->setReadTimeout(20);

// A queue: refuse a job, get it again, and accept it.
$jobs = "/queue/$run/jobs";
$stomp->subscribe($jobs, ['ack' => 'client-individual']);
$stomp->send($jobs, 'job 1');
$stomp->nack(receive($stomp));
$stomp->ack(receive($stomp));

// Events: * stands for one segment, so the humidity does not arrive.
$stomp->subscribe("/topic/$run/*/temperature");
$stomp->send("/topic/$run/kitchen/humidity", '60');
$stomp->send("/topic/$run/kitchen/temperature", '21');
$stomp->send("/topic/$run/garage/temperature", '12');
receive($stomp);
receive($stomp);

// The store: send first, and replay afterwards. With a receipt header, send waits until the message is stored.
$door = "/topic-store/$run/door";
foreach (['opened', 'closed'] as $body) {
    $stomp->send($door, $body, ['receipt' => $body]) ?: throw new RuntimeException('the event was not stored');
}
$stomp->subscribe($door, ['start-from' => 'first']);
receive($stomp);
receive($stomp);

// Commands and queries: a failure or a timeout is a reply with a stomp-error header.
$stomp->subscribe('/reply/tour');
foreach (['command', 'query'] as $pattern) {
    foreach (['succeed', 'fail', 'ignore'] as $wish) {
        $headers = ['reply-to' => '/reply/tour', 'correlation-id' => "$pattern-$wish", 'timeout' => '3000'];
        $stomp->send("/$pattern/demo", $wish, $headers);
        receive($stomp);
    }
}

// Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
$shout = "/query/$run/shout";
$stomp->subscribe($shout, ['stompgate-responder' => 'true']);
$stomp->send($shout, 'hello', ['reply-to' => '/reply/tour']);
$request = receive($stomp);
$stomp->send($request->headers['reply-to'], strtoupper($request->body));
receive($stomp);

echo "Idle for 35 s; the extension has no heart-beats, and Stompgate asks for none\n";
sleep(35);
$stomp->send($jobs, 'job 2');
$stomp->ack(receive($stomp));
