//go:build !linux

package convd

import (
	"context"

	"convd/convdpb"
)

// The server runs only on Linux, so no other host can share its memory.
type link struct{}

func connectLocally(string, <-chan struct{}, func(*convdpb.ShareMemoryRequest) bool) *link {
	return nil
}

func (*link) isOpen() bool                                         { return false }
func (*link) start(context.Context, *convdpb.RunRequest) *localRun { return nil }
