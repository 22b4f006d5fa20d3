package convd

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"convd/convdpb"
)

const (
	// For the call ShareMemory. Runs go by gRPC if it takes longer.
	shareMemoryTimeout = 2 * time.Second
	// Until the next attempt to share memory.
	pauseIfDeclined = time.Minute
	pauseIfFailed   = 500 * time.Millisecond
)

// A localResult is how a run through shared memory ended. With no response, it
// has a copy of the inputs, so that the run can be sent again.
type localResult struct {
	response *convdpb.RunResponse
	err      *Error
	inputs   []*convdpb.Tensor
}

// A localRun is in flight on a link.
type localRun struct {
	result <-chan localResult
	cancel func()
}

// A linker keeps a client's local connection, and asks for a new one when that
// has closed.
type linker struct {
	mutex    sync.Mutex // Held while the server is asked, so only one caller asks.
	link     *link
	nextTime time.Time
}

// startLocally copies the inputs and starts the run. It returns nil if the run
// has to go by gRPC.
func (c *Client) startLocally(ctx context.Context, request *convdpb.RunRequest) *localRun {
	if !c.settings.sharedMemory || ctx.Err() != nil {
		return nil
	}
	if link := c.currentLink(ctx); link != nil {
		return link.start(ctx, request)
	}
	return nil
}

func (c *Client) currentLink(ctx context.Context) *link {
	l := &c.linker
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.link != nil && l.link.isOpen() {
		return l.link
	}
	if time.Now().Before(l.nextTime) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, shareMemoryTimeout)
	defer cancel()
	pause := pauseIfDeclined
	l.link = connectLocally(c.address, c.settings.closed, func(request *convdpb.ShareMemoryRequest) bool {
		response, err := c.api.ShareMemory(ctx, request, noRetry{})
		if err != nil && status.Code(err) != codes.Unimplemented {
			pause = pauseIfFailed
		}
		return err == nil && response.DeclinedReason == ""
	})
	if l.link == nil {
		l.nextTime = time.Now().Add(pause)
	}
	return l.link
}
