# A tour of Stompgate with Net::Stomp, which speaks STOMP 1.0.
use v5.20;
use warnings;
use Net::Stomp;
use Time::HiRes qw(time);

my $url = $ENV{KUBEMQ_STOMP_URL} || 'tcp://localhost:61613';
my ($host, $port) = $url =~ m{^tcp://\[?(.+?)\]?:(\d+)/?$} or die "KUBEMQ_STOMP_URL must be tcp://host:port\n";
my $run = 'perl-' . int(time * 1000);
$| = 1;

my $stomp = Net::Stomp->new({ hostname => $host, port => $port, timeout => 20 });
my $greeting = $stomp->connect({}) or die "no answer from $url\n";
die $greeting->as_string if $greeting->command ne 'CONNECTED';

sub receive {
    my $frame = $stomp->receive_frame or die "nothing arrived\n";
    die $frame->as_string if $frame->command ne 'MESSAGE';
    my $headers = $frame->headers;
    my @shown = grep { exists $headers->{$_} } qw(redelivered kubemq-sequence correlation-id stomp-error);
    say join ' ', $headers->{destination}, '"' . $frame->body . '"', map { "$_:$headers->{$_}" } @shown;
    return $frame;
}

# A queue: refuse a job, get it again, and accept it.
my $jobs = "/queue/$run/jobs";
$stomp->send_with_receipt({ destination => $jobs, body => 'job 1' }) or die "the job was not stored\n";
$stomp->subscribe({ destination => $jobs, ack => 'client-individual' });
$stomp->nack({ frame => receive() });
$stomp->ack({ frame => receive() });

# Events: * stands for one segment, so the humidity does not arrive.
$stomp->subscribe({ destination => "/topic/$run/*/temperature" });
$stomp->send({ destination => "/topic/$run/kitchen/humidity",    body => '60' });
$stomp->send({ destination => "/topic/$run/kitchen/temperature", body => '21' });
$stomp->send({ destination => "/topic/$run/garage/temperature",  body => '12' });
receive() for 1 .. 2;

# The store: send first, and replay afterwards.
my $door = "/topic-store/$run/door";
for my $body (qw(opened closed)) {
    $stomp->send_with_receipt({ destination => $door, body => $body }) or die "the event was not stored\n";
}
$stomp->subscribe({ destination => $door, 'start-from' => 'first' });
receive() for 1 .. 2;

# Commands and queries: a failure or a timeout is a reply with a stomp-error header.
# They go through send, since send_with_receipt keeps "timeout" for itself.
$stomp->subscribe({ destination => '/reply/tour' });
for my $pattern (qw(command query)) {
    for my $wish (qw(succeed fail ignore)) {
        my %headers = ('reply-to' => '/reply/tour', 'correlation-id' => "$pattern-$wish", timeout => 3000);
        $stomp->send({ destination => "/$pattern/demo", body => $wish, %headers });
        receive();
    }
}

# Answer a query: subscribe as a responder, and send the answer to the request's reply-to.
my $shout = "/query/$run/shout";
$stomp->subscribe({ destination => $shout, 'stompgate-responder' => 'true' });
$stomp->send({ destination => $shout, body => 'hello', 'reply-to' => '/reply/tour' });
my $request = receive();
$stomp->send({ destination => $request->reply_to, body => uc $request->body });
receive();

say 'Idle for 35 s; Net::Stomp has no heart-beats, and Stompgate asks for none';
sleep 35;
$stomp->send({ destination => $jobs, body => 'job 2' });
$stomp->ack({ frame => receive() });
$stomp->disconnect;
