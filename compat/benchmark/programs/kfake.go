// Runs franz-go's kfake with one broker, in memory, until its input ends, and prints its port.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
)

func main() {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation())
	if err != nil {
		log.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(cluster.ListenAddrs()[0])
	fmt.Printf("ready on %s.\n", port)
	io.Copy(io.Discard, os.Stdin)
}
