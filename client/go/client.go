// Package convd is a client for convd, a gRPC server that runs convolutions on
// a GPU.
//
// Failures are of type [*Error]. Package convdpb has the whole API, for what
// this package does not wrap.
package convd

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"convd/convdpb"
)

// A Client is a connection to a server. It is safe for concurrent use.
type Client struct {
	address  string
	settings settings
	// One connection carries less than a network or a GPU can take, so large
	// requests take turns among several. Each connects on first use.
	conns   [4]*grpc.ClientConn
	turn    atomic.Uint32
	linker  linker
	api     convdpb.ConvServiceClient // On the first connection.
	plans   planCache
	closing sync.Once
}

// NewClient returns a client for the server at address: HOST:PORT or unix:PATH.
// It connects on first use, and calls take turns among a host's addresses.
func NewClient(address string, options ...Option) (*Client, error) {
	c := &Client{address: address, settings: settings{retries: defaultRetries, sharedMemory: true, closed: make(chan struct{})}}
	for _, option := range options {
		option(&c.settings)
	}
	for i := range c.conns {
		var err error
		if c.conns[i], err = c.settings.connect(address); err != nil {
			return nil, invalid("%w", err)
		}
	}
	c.api = convdpb.NewConvServiceClient(c.conns[0])
	return c, nil
}

// Close ends the connection, and calls in flight with an [*Error]. Named models
// stay on the server.
func (c *Client) Close() error {
	c.closing.Do(func() { close(c.settings.closed) })
	var failure error
	for _, conn := range c.conns {
		failure = errors.Join(failure, conn.Close())
	}
	return failure
}

// apiFor returns the connection for a run whose inputs have size bytes.
func (c *Client) apiFor(size int) convdpb.ConvServiceClient {
	if size < largeBytes {
		return c.api
	}
	return convdpb.NewConvServiceClient(c.conns[c.turn.Add(1)%uint32(len(c.conns))])
}

// Conv uploads a convolution: a cross-correlation, as in PyTorch. The rank of
// the weights makes it 1-D, 2-D or 3-D.
func (c *Client) Conv(ctx context.Context, weights Tensor, options ConvOptions) (*Model, error) {
	return c.createLayer(ctx, options.Name, options.layer(weights))
}

// FullyConnected uploads a layer that maps [N, in], or a feature map, to
// [N, out]. The weights are [out, in].
func (c *Client) FullyConnected(ctx context.Context, weights Tensor, options FullyConnectedOptions) (*Model, error) {
	return c.createLayer(ctx, options.Name, options.layer(weights))
}

// CreateModel uploads a graph whose constants have their data, in one message.
// With a name, it is stored on the server's disk, and replaces any of that name.
func (c *Client) CreateModel(ctx context.Context, name string, graph *convdpb.Graph) (*Model, error) {
	source := &convdpb.CreateModelRequest_Graph{Graph: proto.CloneOf(graph)}
	return c.create(ctx, name, &upload{first: &convdpb.CreateModelRequest{Source: source}})
}

// ConvertFullyConnectedWeights takes [out, in] weights of any type, whose
// columns follow the flatten of a (C, H, W) feature map in layout from. It
// returns them for layout to.
func (c *Client) ConvertFullyConnectedWeights(ctx context.Context, weights Tensor, featureShape []int64, from, to convdpb.Layout) (Tensor, error) {
	response, err := c.api.ConvertFullyConnectedWeights(ctx, &convdpb.ConvertFullyConnectedWeightsRequest{
		Weights: weights.Proto(), FeatureShape: featureShape, TrainedLayout: from, Layout: to,
	})
	return tensorOf(response.GetWeights()), err
}

// Model returns the named model. It follows the name, if the model is replaced.
func (c *Client) Model(ctx context.Context, name string) (*Model, error) {
	response, err := c.api.GetModel(ctx, &convdpb.GetModelRequest{Model: byName(name)})
	if err != nil {
		return nil, err
	}
	return c.newModel(response.Model, byName(name), nil), nil
}

// Models lists the named models, by name and without their nodes.
func (c *Client) Models(ctx context.Context) ([]*convdpb.Model, error) {
	var models []*convdpb.Model
	for request := new(convdpb.ListModelsRequest); ; {
		page, err := c.api.ListModels(ctx, request)
		if err != nil {
			return nil, err
		}
		models = append(models, page.Models...)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return models, nil
		}
	}
}

// DeleteModel deletes the named model.
func (c *Client) DeleteModel(ctx context.Context, name string) error {
	_, err := c.api.DeleteModel(ctx, &convdpb.DeleteModelRequest{Model: byName(name)})
	return err
}

// Devices lists the devices that the server uses.
func (c *Client) Devices(ctx context.Context) ([]*convdpb.Device, error) {
	response, err := c.api.ListDevices(ctx, &convdpb.ListDevicesRequest{})
	return response.GetDevices(), err
}

func (c *Client) createLayer(ctx context.Context, name string, layer *convdpb.Layer) (*Model, error) {
	source, err := layerUpload(layer)
	if err != nil {
		return nil, err
	}
	return c.create(ctx, name, source)
}

func (c *Client) create(ctx context.Context, name string, source *upload) (*Model, error) {
	info, err := c.send(ctx, name, source)
	if err != nil {
		return nil, err
	}
	return c.newModel(info, byID(info.Id), source), nil
}

func byName(name string) *convdpb.ModelRef {
	return &convdpb.ModelRef{Key: &convdpb.ModelRef_Name{Name: name}}
}

func byID(id string) *convdpb.ModelRef {
	return &convdpb.ModelRef{Key: &convdpb.ModelRef_Id{Id: id}}
}
