// Prints the release of Kafka that franz-go takes the broker at the given address for.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	. "driver/serving"
)

func main() {
	client := Must(kgo.NewClient(kgo.SeedBrokers(os.Args[1])))
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "guess", "1"
	served := Must(request.RequestWith(context.Background(), client))
	fmt.Println(kversion.FromApiVersionsResponse(served).VersionGuess())
}
