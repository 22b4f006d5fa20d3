package convd_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"convd"
)

func TestCallsOutlastARestart(t *testing.T) {
	socket := "unix:" + filepath.Join(t.TempDir(), "socket")
	first := start(t, socket)
	client := connect(t, socket, convd.WithRetries(60))
	model := scale(t, client, 2, "")
	if err := first.stop(); err != nil {
		t.Fatal(err)
	}
	_, err := connect(t, socket, convd.WithRetries(0)).Devices(t.Context())
	expectError(t, err, convd.ErrUnavailable, "socket")

	ran := make(chan error)
	go func() {
		_, err := model.Run(t.Context(), pair)
		ran <- err
	}()
	start(t, socket)
	if err := <-ran; err != nil {
		t.Error(err)
	}
}

func TestACallThatTheServerCancelsIsRetried(t *testing.T) {
	attempts := 0
	cancelFirst := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		if attempts++; attempts == 1 {
			return status.Error(codes.Canceled, "CANCELLED")
		}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	client := connect(t, address, convd.WithRetries(1), convd.WithDialOptions(grpc.WithChainUnaryInterceptor(cancelFirst)))
	if _, err := client.Devices(t.Context()); err != nil || attempts != 2 {
		t.Errorf("got %v after %d attempts", err, attempts)
	}
}

func TestCloseEndsTheRetriesOfACall(t *testing.T) {
	attempts := make(chan struct{}, 1000)
	count := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		attempts <- struct{}{}
		return invoke(ctx, method, request, reply, conn, options...)
	}
	absent := "unix:" + filepath.Join(t.TempDir(), "socket")
	client := connect(t, absent, convd.WithRetries(30), convd.WithDialOptions(grpc.WithChainUnaryInterceptor(count)))
	go func() {
		<-attempts
		client.Close()
	}()
	_, err := client.Devices(t.Context())
	expectError(t, err, context.Canceled, "the client is closed")
}

func TestReplicasTakeTurns(t *testing.T) {
	second := start(t, "127.0.0.1:0").address
	names := manual.NewBuilderWithScheme("replicas")
	names.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: address}, {Addr: second}}})
	model := scale(t, connect(t, "replicas:///", convd.WithDialOptions(grpc.WithResolvers(names))), 7, "")
	runs := func(address string) int64 {
		return must(connect(t, address).Devices(t.Context()))(t)[0].Counters.Runs
	}
	before := runs(address)
	for range 40 {
		expectOutput(t, model, pair, []float32{7, 14}, 1, 1, 1, 2)
	}
	if here, there := runs(address)-before, runs(second); here+there != 40 || min(here, there) < 10 {
		t.Errorf("the replicas ran %d and %d requests", here, there)
	}
}

func TestAFullQueueIsToldFromALimit(t *testing.T) {
	client := connect(t, start(t, "127.0.0.1:0", "--max-queue-requests=1", "--max-queue-bytes=1KiB").address)
	model := scale(t, client, 2, "")
	_, err := model.Run(t.Context(), convd.NewTensor(make([]float32, 1024), 1, 1, 32, 32))
	expectError(t, err, convd.ErrTooLarge, "--max-queue-bytes")

	engine := int(must(client.Devices(t.Context()))(t)[0].EnginePid)
	if err := syscall.Kill(engine, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	defer syscall.Kill(engine, syscall.SIGCONT)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	results := make(chan error)
	for range 2 {
		go func() {
			_, err := model.Run(ctx, pair)
			results <- err
		}()
	}
	expectError(t, <-results, convd.ErrBusy, "--max-queue-requests")
	cancel()
	if err := <-results; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}

func TestMutualTLSAndTokens(t *testing.T) {
	folder := t.TempDir()
	cert, key, tokens := filepath.Join(folder, "cert"), filepath.Join(folder, "key"), filepath.Join(folder, "tokens")
	must(exec.Command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
		"-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert).Output())(t)
	const admin, runner = "admin-0123456789abcdef", "runner-0123456789abcdef"
	if err := os.WriteFile(tokens, []byte(admin+"\n"+runner+" run\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	secure := start(t, "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", cert, "--token-file", tokens).address
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(cert))(t))
	mutual := convd.WithTLS(&tls.Config{RootCAs: roots, Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(cert, key))(t)}})

	scale(t, connect(t, secure, mutual, convd.WithToken(admin)), 3, "triple")
	limited := connect(t, secure, mutual, convd.WithToken("\uFEFF# As Notepad saves it.\r\n"+runner+"\r\n"))
	expectOutput(t, must(limited.Model(t.Context(), "triple"))(t), pair, []float32{3, 6}, 1, 1, 1, 2)
	expectError(t, limited.DeleteModel(t.Context(), "triple"), convd.ErrDenied, "only run")

	_, err := connect(t, secure, mutual).Devices(t.Context())
	expectError(t, err, convd.ErrDenied, "token")
	anonymous := convd.WithTLS(&tls.Config{RootCAs: roots})
	_, err = connect(t, secure, anonymous, convd.WithToken(admin), convd.WithRetries(0)).Devices(t.Context())
	expectError(t, err, convd.ErrUnavailable, "")
}
