package adaptiveadmin_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/adaptived/adaptived/adaptive"
	"github.com/adaptived/adaptived/adaptive/adaptiveadmin"
)

func Example() {
	l, err := adaptive.New()
	if err != nil {
		log.Print(err)
		return
	}
	defer l.Close()
	admin, err := adaptiveadmin.New(l, adaptiveadmin.WithToken(os.Getenv("ADMIN_TOKEN")))
	if err != nil {
		log.Print(err)
		return
	}
	defer admin.Close()

	mux := http.NewServeMux()
	mux.Handle("/limiter/", http.StripPrefix("/limiter", admin)) // the dashboard is at /limiter/
	server := httptest.NewServer(mux)
	defer server.Close()

	put, _ := http.NewRequest(http.MethodPut, server.URL+"/limiter/tuning", strings.NewReader(`{"beta":1.5}`))
	response, err := server.Client().Do(put)
	if err != nil {
		log.Print(err)
		return
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	fmt.Print(string(body))
	// Output:
	// {
	//   "alpha": 0.8,
	//   "beta": 1.5,
	//   "mode": "adaptive",
	//   "min_qps": 10,
	//   "max_qps": 0,
	//   "tuning": {
	//     "beta": 1.5
	//   }
	// }
}
