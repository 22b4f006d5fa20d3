package convd

import (
	"context"
	"crypto/tls"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

const (
	defaultRetries = 8
	firstPause     = 50 * time.Millisecond
	longestPause   = 2 * time.Second
)

// An Option configures a [Client].
type Option func(*settings)

type settings struct {
	retries      int
	sharedMemory bool
	dial         []grpc.DialOption
	closed       chan struct{} // Closed with the client.
}

// WithRetries sets how often a call is tried again, with growing pauses, while
// the server is unavailable. The default is 8, which spans about 6 seconds.
func WithRetries(count int) Option { return func(s *settings) { s.retries = count } }

// WithSharedMemory says whether tensors pass through shared memory if the server
// is on this host. By default they do, and gRPC's interceptors do not see such runs.
func WithSharedMemory(on bool) Option { return func(s *settings) { s.sharedMemory = on } }

// WithTLS turns encryption on. The zero config trusts the system's authorities.
func WithTLS(config *tls.Config) Option {
	return WithDialOptions(grpc.WithTransportCredentials(credentials.NewTLS(config)))
}

// WithToken sends a bearer token with each call. It may be the text of a file,
// with a byte order mark and comment lines.
func WithToken(token string) Option {
	return WithTokenFunc(func() (string, error) { return token, nil })
}

// WithTokenFunc is [WithToken] for a token that changes.
func WithTokenFunc(current func() (string, error)) Option {
	return WithDialOptions(grpc.WithPerRPCCredentials(bearer(current)))
}

// WithDialOptions passes options to gRPC, after the client's own.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

var commentLine = regexp.MustCompile(`(?m)^\s*#.*\n`)

type bearer func() (string, error)

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	text, err := b()
	if err != nil { // gRPC passes an error that has a status on unchanged.
		return nil, &Error{Code: codes.Unauthenticated, Message: "no token: " + err.Error(), cause: err}
	}
	token := commentLine.ReplaceAllString(strings.TrimPrefix(text, "\uFEFF"), "")
	return map[string]string{"authorization": "Bearer " + strings.TrimSpace(token)}, nil
}

// The server decides that: loopback and Unix sockets need none.
func (bearer) RequireTransportSecurity() bool { return false }

func (s *settings) connect(address string) (*grpc.ClientConn, error) {
	defaults := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		// The server states the limits.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		// Over all the addresses of a name, and soon again over one that comes back.
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
		// While a call waits, a server that is silent for Time gets a ping. If
		// it does not answer within Timeout, its calls are retried elsewhere.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithChainUnaryInterceptor(s.intercept),
	}
	return grpc.NewClient(address, append(defaults, s.dial...)...)
}

// noRetry marks a call that is made only once.
type noRetry struct{ grpc.EmptyCallOption }

func (s *settings) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if slices.Contains(options, grpc.CallOption(noRetry{})) {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	return s.retry(ctx, func(trailer grpc.CallOption) error {
		return invoke(ctx, method, request, reply, conn, append(options, trailer)...)
	})
}

// retry returns nil or an [*Error]. attempt must give its option to its call.
func (s *settings) retry(ctx context.Context, attempt func(grpc.CallOption) error) error {
	for failures, pause := 0, firstPause; ; failures, pause = failures+1, min(2*pause, longestPause) {
		var trailer metadata.MD
		err := attempt(grpc.Trailer(&trailer))
		if err == nil {
			return nil
		}
		failure := fromGRPC(err, trailer)
		select {
		case <-s.closed:
			return errClosed()
		default:
		}
		if failures >= s.retries || !isTransient(failure) {
			return failure
		}
		select {
		case <-time.After(pause - rand.N(2*pause/5)):
		case <-ctx.Done():
			return fromContext(ctx, failure.Message)
		case <-s.closed:
			return errClosed()
		}
	}
}

func errClosed() error { return &Error{Code: codes.Canceled, Message: "the client is closed"} }

// isTransient reports whether a failure, unless the caller caused it, says that
// the server has gone. gRPC cancels the calls that reach a server as it stops.
// A proxy resets the stream of a server that died in the middle of its reply.
func isTransient(failure *Error) bool {
	return failure.Code == codes.Unavailable || failure.Code == codes.Canceled ||
		(failure.Code == codes.Internal && strings.Contains(failure.Message, "RST_STREAM"))
}
