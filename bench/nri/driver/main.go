// The runtime's end of NRI, on the library that containerd uses.
//
// It prints one line once a plugin is synchronized. Then it reads {"event", "pod", "pid"} from standard input, and
// answers each with the times, in nanoseconds, at which the call began and ended.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	nri "github.com/containerd/nri/pkg/adaptation"
)

type order struct {
	Event string
	Pod   *nri.PodSandbox
	Pid   uint32
}

func main() {
	synchronized := make(chan bool, 8)
	synchronize := func(ctx context.Context, callback nri.SyncCB) error {
		_, err := callback(ctx, nil, nil)
		synchronized <- true
		return err
	}
	update := func(context.Context, []*nri.ContainerUpdate) ([]*nri.ContainerUpdate, error) { return nil, nil }
	socket := os.Args[1]
	runtime, err := nri.New("bench", "1", synchronize, update,
		nri.WithSocketPath(socket), nri.WithPluginPath(socket+".none"), nri.WithPluginConfigPath(socket+".none"))
	check(err)
	check(runtime.Start())
	<-synchronized // of the plugins that a runtime starts itself: none
	<-synchronized
	runtime.BlockPluginSync().Unblock()
	fmt.Println("ready")

	ctx, orders := context.Background(), json.NewDecoder(os.Stdin)
	for orders.More() {
		var o order
		check(orders.Decode(&o))
		container := &nri.Container{Id: "main-" + o.Pod.Id, PodSandboxId: o.Pod.Id, Name: "main", Pid: o.Pid}
		began := time.Now()
		switch o.Event {
		case "run":
			err = runtime.RunPodSandbox(ctx, &nri.StateChangeEvent{Pod: o.Pod})
		case "create":
			_, err = runtime.CreateContainer(ctx, &nri.CreateContainerRequest{Pod: o.Pod, Container: container})
		case "start":
			err = runtime.StartContainer(ctx, &nri.StateChangeEvent{Pod: o.Pod, Container: container})
		case "stop":
			err = runtime.StopPodSandbox(ctx, &nri.StateChangeEvent{Pod: o.Pod})
		default:
			err = fmt.Errorf("unknown event %q", o.Event)
		}
		ended := time.Now()
		check(err)
		fmt.Println(began.UnixNano(), ended.UnixNano())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
