package convd

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"maps"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"convd/convdpb"
)

const (
	packetBytes       = 64 << 10
	inlineBytes       = 16 << 10 // Inputs up to this size travel in the packet.
	largestRequest    = 31 << 10 // Leaves a packet room for releases.
	releasesInAPacket = 1024
	// As gRPC's keepalive: a server that is silent for 10 s gets a ping, and 10 s
	// to answer it.
	tick                       = 5 * time.Second
	ticksToPing, ticksToGiveUp = 2, 4
)

// A replyHandler takes a reply and its memfd. Both may be nil.
type replyHandler func(reply *convdpb.LocalReply, memfd *os.File)

// A link is a local connection: see proto/convd/v1/local.proto.
//
// Callers copy their inputs and send their packets themselves. One goroutine
// reads the replies. Whoever removes a handler from waiting is the one to call
// it. Nothing here retries: a run whose socket closes ends with no response, and
// its caller sends it by gRPC.
type link struct {
	socket  *net.UnixConn
	closed  atomic.Bool // It takes no more runs, though replies may still come.
	lastID  atomic.Uint64
	regions inputRegions
	growing sync.Mutex  // So that callers do not each ask for a region at once.
	awaits  atomic.Bool // A region has been asked for, and has not come.

	mutex    sync.Mutex // Guards the rest.
	waiting  map[uint64]replyHandler
	releases []uint64 // They go with the next packet.
}

// connectLocally returns nil unless the server connects during ask. The link
// lasts until end is closed.
func connectLocally(address string, end <-chan struct{}, ask func(*convdpb.ShareMemoryRequest) bool) *link {
	random := make([]byte, 32)
	rand.Read(random)
	request := &convdpb.ShareMemoryRequest{Address: address, SocketName: hex.EncodeToString(random[:16]), Secret: random[16:]}
	listener, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(listener)
	name := &syscall.SockaddrUnix{Name: "@convd-" + request.SocketName}
	if syscall.Bind(listener, name) != nil || syscall.Listen(listener, syscall.SOMAXCONN) != nil || !ask(request) {
		return nil
	}
	// The server's secret is there by now. Other processes may have connected too.
	for {
		peer, _, err := syscall.Accept4(listener, syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK)
		if err != nil {
			return nil
		}
		first := make([]byte, len(request.Secret))
		if count, _ := syscall.Read(peer, first); count == len(first) && subtle.ConstantTimeCompare(first, request.Secret) == 1 {
			return newLink(os.NewFile(uintptr(peer), "convd"), end)
		}
		syscall.Close(peer)
	}
}

func newLink(peer *os.File, end <-chan struct{}) *link {
	defer peer.Close()
	socket, err := net.FileConn(peer)
	if err != nil {
		return nil
	}
	l := &link{socket: socket.(*net.UnixConn), waiting: map[uint64]replyHandler{}}
	read := make(chan struct{})
	go func() {
		defer close(read)
		l.readReplies()
	}()
	go func() {
		select {
		case <-end:
		case <-read:
		}
		l.closed.Store(true)
		l.socket.Close() // From now on ask gives up by itself.
		<-read
		l.mutex.Lock()
		ids := slices.Collect(maps.Keys(l.waiting))
		l.mutex.Unlock()
		for _, id := range ids {
			l.handle(id, nil, nil)
		}
		l.regions.dropIdle(math.MaxInt)
	}()
	return l
}

func (l *link) isOpen() bool { return !l.closed.Load() }

// start copies the inputs. It returns nil if the run cannot go this way.
func (l *link) start(ctx context.Context, run *convdpb.RunRequest) *localRun {
	size, described := 0, &convdpb.RunRequest{Model: run.Model}
	for _, input := range run.Inputs {
		size += roomFor(input.Data)
		described.Inputs = append(described.Inputs, &convdpb.Tensor{Name: input.Name, Dtype: input.Dtype, Shape: slices.Clone(input.Shape)})
	}
	// Each input may add an offset and a length.
	if proto.Size(described)+20*len(run.Inputs) > largestRequest-inlineBytes {
		return nil
	}
	request := &convdpb.LocalRequest{Id: l.lastID.Add(1), Kind: &convdpb.LocalRequest_Run{Run: described}}
	var reserved *region
	copies := make([][]byte, len(run.Inputs))
	if size <= inlineBytes {
		for i, input := range run.Inputs {
			copies[i] = slices.Clone(input.Data)
			described.Inputs[i].Data = copies[i]
		}
	} else {
		var offset int
		if reserved, offset = l.reserve(ctx, size); reserved == nil {
			return nil
		}
		request.Region = reserved.id
		for i, input := range run.Inputs {
			copies[i] = reserved.memory[offset:][:len(input.Data)]
			request.Offsets = append(request.Offsets, int64(offset))
			request.Lengths = append(request.Lengths, int64(len(input.Data)))
			offset += roomFor(input.Data)
		}
		if size >= halvedBytes && l.regions.hasOneRun() {
			copyPart(copies, run.Inputs, 0, 2)
			announcement := proto.CloneOf(request)
			announcement.HalfCopied = true
			l.send(announcement)
			copyPart(copies, run.Inputs, 1, 2)
		} else {
			copyPart(copies, run.Inputs, 0, 1)
		}
	}
	results := make(chan localResult, 1)
	l.ask(request, func(reply *convdpb.LocalReply, memfd *os.File) {
		result := l.resultOf(reply, memfd)
		if result.response == nil {
			for i, input := range described.Inputs {
				result.inputs = append(result.inputs, &convdpb.Tensor{Name: input.Name, Dtype: input.Dtype, Shape: input.Shape, Data: slices.Clone(copies[i])})
			}
		}
		if reserved != nil {
			l.regions.finish(reserved)
		}
		if !l.isOpen() {
			l.regions.dropIdle(math.MaxInt)
		}
		results <- result
	})
	cancel := &convdpb.LocalRequest{Id: request.Id, Kind: &convdpb.LocalRequest_Cancel{Cancel: true}}
	// A frozen server would hold up the send.
	return &localRun{result: results, cancel: func() { go l.send(cancel) }}
}

// copyPart copies one of so many equal parts of each input.
func copyPart(copies [][]byte, inputs []*convdpb.Tensor, part, parts int) {
	for i, input := range inputs {
		first, last := len(input.Data)*part/parts, len(input.Data)*(part+1)/parts
		to, from := copies[i][first:last], input.Data[first:last]
		inPieces(len(from), func(start, end int) { copy(to[start:end], from[start:end]) })
	}
}

// resultOf copies the outputs. Go's collector cannot tell when a slice of mapped
// memory is no longer in use.
func (l *link) resultOf(reply *convdpb.LocalReply, memfd *os.File) localResult {
	if failure := reply.GetOutcome().GetError(); failure != nil {
		return localResult{err: fromRunError(failure)}
	}
	response := reply.GetOutcome().GetResponse()
	if reply.GetRegionBytes() == 0 {
		return localResult{response: response}
	}
	defer l.release(reply.Id)
	var failed atomic.Bool
	for i, output := range response.Outputs {
		output.Data = make([]byte, reply.Lengths[i])
		inPieces(len(output.Data), func(start, end int) {
			if _, err := memfd.ReadAt(output.Data[start:end], reply.Offsets[i]+int64(start)); err != nil {
				failed.Store(true)
			}
		})
	}
	if failed.Load() {
		return localResult{}
	}
	return localResult{response: response}
}

// reserve asks for a new region if it needs one, and waits a little for it.
func (l *link) reserve(ctx context.Context, size int) (*region, int) {
	if reserved, offset := l.regions.reserve(size); reserved != nil {
		return reserved, offset
	}
	l.growing.Lock()
	defer l.growing.Unlock()
	if reserved, offset := l.regions.reserve(size); reserved != nil || l.awaits.Swap(true) {
		return reserved, offset
	}
	l.release(l.regions.dropIdle(size)...)
	arrived := make(chan struct{})
	kind := &convdpb.LocalRequest_AllocateBytes{AllocateBytes: int64(max(size, smallestRegion))}
	l.ask(&convdpb.LocalRequest{Id: l.lastID.Add(1), Kind: kind}, func(reply *convdpb.LocalReply, memfd *os.File) {
		if reply.GetRegionBytes() > 0 && l.regions.add(reply.Id, int(memfd.Fd()), int(reply.RegionBytes)) != nil {
			l.release(reply.Id)
		}
		if !l.isOpen() {
			l.regions.dropIdle(math.MaxInt)
		}
		l.awaits.Store(false)
		close(arrived)
	})
	select {
	case <-arrived:
	case <-ctx.Done():
	// The server has its engines pin a region, and one that is hung may be slow.
	case <-time.After(time.Duration(3+size>>29) * time.Second):
	}
	return l.regions.reserve(size)
}

func (l *link) release(ids ...uint64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.releases = append(l.releases, ids...)
}

func (l *link) ask(request *convdpb.LocalRequest, handler replyHandler) {
	l.mutex.Lock()
	l.waiting[request.Id] = handler
	l.mutex.Unlock()
	if !l.send(request) {
		l.handle(request.Id, nil, nil)
	}
}

// send reports whether the requests went.
func (l *link) send(requests ...*convdpb.LocalRequest) bool {
	// Releases come first, so that the server can use the same memory for these runs.
	var packet convdpb.ClientPacket
	l.mutex.Lock()
	kept := max(0, len(l.releases)-releasesInAPacket)
	for _, id := range l.releases[kept:] {
		packet.Requests = append(packet.Requests, &convdpb.LocalRequest{Id: id, Kind: &convdpb.LocalRequest_Release{Release: &convdpb.Release{}}})
	}
	l.releases = l.releases[:kept]
	l.mutex.Unlock()
	packet.Requests = append(packet.Requests, requests...)
	bytes, err := proto.Marshal(&packet)
	if err != nil || len(bytes) == 0 {
		return false
	}
	if _, err = l.socket.Write(bytes); err != nil {
		l.closed.Store(true)
	}
	return err == nil
}

// handle closes memfd.
func (l *link) handle(id uint64, reply *convdpb.LocalReply, memfd *os.File) {
	defer memfd.Close()
	l.mutex.Lock()
	handler := l.waiting[id]
	delete(l.waiting, id)
	l.mutex.Unlock()
	if handler != nil {
		handler(reply, memfd)
	}
}

func (l *link) readReplies() {
	bytes, control := make([]byte, packetBytes), make([]byte, syscall.CmsgSpace(4))
	for silentTicks := 0; silentTicks < ticksToGiveUp; {
		l.socket.SetReadDeadline(time.Now().Add(tick))
		size, controlSize, _, _, err := l.socket.ReadMsgUnix(bytes, control)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			silentTicks = l.countSilence(silentTicks)
			continue
		}
		var packet convdpb.ServerPacket
		if err != nil || size == 0 || proto.Unmarshal(bytes[:size], &packet) != nil {
			return
		}
		silentTicks = 0
		for _, reply := range packet.Replies {
			if reply.RegionBytes > 0 { // Its copy would hold up the other replies.
				go l.handle(reply.Id, reply, memfdIn(control[:controlSize]))
			} else {
				l.handle(reply.Id, reply, nil)
			}
		}
	}
}

// countSilence follows a tick with no packet, and returns the new count.
func (l *link) countSilence(ticks int) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.waiting) == 0 {
		go l.send() // The releases that no run has taken along.
		return 0
	}
	if ticks++; ticks == ticksToPing {
		go l.send(&convdpb.LocalRequest{Id: l.lastID.Add(1), Kind: &convdpb.LocalRequest_Ping{Ping: true}})
	}
	return ticks
}

// memfdIn returns nil if the process had no descriptor left for it.
func memfdIn(control []byte) *os.File {
	messages, _ := syscall.ParseSocketControlMessage(control)
	for _, message := range messages {
		if fds, _ := syscall.ParseUnixRights(&message); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "memfd")
		}
	}
	return nil
}
