package convd

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"convd/convdpb"
)

// Kinds of [Error], for [errors.Is]. It matches [context.Canceled] and
// [context.DeadlineExceeded] too.
var (
	ErrInvalid     = errors.New("convd: invalid argument")
	ErrNotFound    = errors.New("convd: no such model")
	ErrBusy        = errors.New("convd: the server is busy")
	ErrTooLarge    = errors.New("convd: past a limit")
	ErrUnavailable = errors.New("convd: unavailable")
	ErrDenied      = errors.New("convd: not allowed")
)

// An Error is a failure, found by the client or by the server.
type Error struct {
	Code    codes.Code
	Message string
	// RetryAfter is above 0 if the server refused only because it is busy.
	RetryAfter time.Duration

	cause error
}

// Unwrap returns what went wrong on the client's side, such as a missing file.
func (e *Error) Unwrap() error { return e.cause }

func (e *Error) Error() string { return fmt.Sprintf("convd: %v: %s", e.Code, e.Message) }

// GRPCStatus lets [status.Code] read the code.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// Is reports whether target is the error's kind.
func (e *Error) Is(target error) bool {
	switch e.Code {
	case codes.InvalidArgument:
		return target == ErrInvalid
	case codes.NotFound:
		return target == ErrNotFound
	case codes.ResourceExhausted:
		if e.RetryAfter > 0 {
			return target == ErrBusy
		}
		return target == ErrTooLarge
	case codes.Unavailable:
		return target == ErrUnavailable
	case codes.Unauthenticated, codes.PermissionDenied:
		return target == ErrDenied
	case codes.Canceled:
		return target == context.Canceled
	case codes.DeadlineExceeded:
		return target == context.DeadlineExceeded
	}
	return false
}

// invalid formats as [fmt.Errorf] does.
func invalid(format string, values ...any) error {
	err := fmt.Errorf(format, values...)
	return &Error{Code: codes.InvalidArgument, Message: err.Error(), cause: errors.Unwrap(err)}
}

// fromContext is for a ctx that has ended.
func fromContext(ctx context.Context, message string) error {
	return &Error{Code: status.FromContextError(ctx.Err()).Code(), Message: message, cause: context.Cause(ctx)}
}

func fromRunError(failure *convdpb.RunError) *Error {
	return &Error{
		Code: codes.Code(failure.Code), Message: string(failure.Message),
		RetryAfter: time.Duration(failure.RetryAfterMs) * time.Millisecond,
	}
}

func fromGRPC(err error, trailer metadata.MD) *Error {
	var ours *Error
	if errors.As(err, &ours) {
		return ours
	}
	s := status.Convert(err)
	failure := &Error{Code: s.Code(), Message: s.Message()}
	for _, hint := range trailer.Get("grpc-retry-pushback-ms") {
		milliseconds, _ := strconv.Atoi(hint)
		failure.RetryAfter = time.Duration(milliseconds) * time.Millisecond
	}
	return failure
}
